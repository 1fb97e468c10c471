// The settings that decide what a run computes, which a resume compares with the stored ones.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "train/config/run_config.h"

namespace triax::train {

// Values as TOML, by key. Checkpoints store them.
using StoredSettings = std::map<std::string, std::string>;

// The key of the model that the run began from, whose name is as seen from the run folder.
inline constexpr const char* source_key = "model.from";

// The key of the token before each training document. It is absent if there is none.
inline constexpr const char* start_token_key = "model.start_token";

// The run that stored them, without its sources, its model and the settings that may change.
RunConfig stored_config(const StoredSettings& settings, const Path& source);

struct Change {
  static constexpr const char* not_set = "not set";

  std::string key;
  std::string before;
  std::string after;
  bool alters_shape = false;  // if so, the stored weights do not fit the new run

  bool is_source_content() const;
  bool alters_batches() const;
  // If so, a position in the blend means other samples than it did.
  bool alters_blend() const;
  // If so, some source has a new order, in which no position marks what was trained on.
  bool reorders_samples() const;

  std::string describe() const;
};

class ResumeSettings {
 public:
  // `config` has its precision. Files count by their content, not by their paths.
  ResumeSettings(RunConfig config, const corpus::Dataset& dataset);

  StoredSettings stored() const;

  // A key that an older release did not store counts as having had its default. So a new setting's
  // default must be what runs did before it existed.
  std::vector<Change> changes_since(StoredSettings before) const;

 private:
  void add_sources(const std::string& key, const std::vector<corpus::SourceInfo>& sources);

  std::vector<Setting> settings_;
};

}  // namespace triax::train
