// A curation's output folder, and the hidden folder in it that holds the work until it is done.
// Every file there appears whole or not at all, so a pass skips whatever is there already.
// An earlier curation in the output folder stays as it is until the work is whole.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/folder_lock.h"
#include "corpus/records/input_files.h"

namespace triax::corpus::curate {

// The files that a curation writes beside its sources' folders.
constexpr std::string_view report_file = "report.html";
constexpr std::string_view classifier_file = "quality.bin";
constexpr std::string_view damage_log = "damage.log";
constexpr std::string_view duplicates_log = "duplicates.log";
constexpr std::string_view cuts_log = "cuts.log";

inline constexpr std::array output_files = {curation_stats, report_file,    classifier_file,
                                            damage_log,     duplicates_log, cuts_log};

// What a curation's output depends on, as lines "KEY = VALUE". The first gives the format, which
// rises when the passes change so that their files no longer go with earlier ones.
struct Description {
  std::string text;
  std::function<std::string()> in_format_1;  // the same curation, to compare with such a folder
};

class Workspace {
 public:
  enum class State : uint8_t { fresh, resumed, restarted, finished };

  explicit Workspace(const Path& output);

  // Only one rank calls these. `claim` locks the folder. It throws InputError if the folder has
  // foreign files, or a curation with another description and `overwrite` is false.
  State claim(const Description& description, bool overwrite);
  void publish() const;

  Path output;
  Path work;
  Path read = work / "read";        // parts, and logs of damage
  Path scored = work / "scored";    // parts, if a classifier is trained in between
  Path dedup = work / "dedup";      // candidates, matches and duplicates
  Path hits = work / "hits";        // of the tasks' n-grams
  Path written = work / "written";  // summaries and logs of the output's files
  Path done = work / "done";        // what moves to the output

 private:
  State find_state(const Description& description) const;
  bool has_work() const;
  void remove_work() const;
  void remove_output() const;

  Path work_mark_ = work / curation_mark;  // the work's description, and at last the output's

  std::optional<FolderLock> lock_;
};

// These throw an Error that names the path, unlike std::filesystem's.
bool is_there(const Path& path);
void make_folder(const Path& folder);
void remove_path(const Path& path);

}  // namespace triax::corpus::curate
