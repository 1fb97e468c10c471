// What each stage did with the documents of one source. Stats that are added in the input's order
// come out the same wherever the input was cut.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace triax::corpus::curate {

// A document on its way through the stages.
struct Document {
  std::string id;      // as JSON, so that a number stays one
  std::string fields;  // its other JSON members, each with a comma before it
  std::string text;    // valid UTF-8
};

using Reason = std::string_view;  // to drop a document, such as "short"

constexpr Reason damaged_reason = "damaged";

// The tally of documents that a filter keeps because it cannot judge them, by the cause.
constexpr std::string_view unjudged_tally = "unjudged";

// The stages that are not filters.
constexpr std::string_view read_stage = "read";
constexpr std::string_view dedup_stage = "dedup";
constexpr std::string_view decontaminate_stage = "decontaminate";

template <typename T>
struct ByName : std::map<std::string, T, std::less<>> {
  // Allocates no key if the name is present.
  T& operator[](std::string_view name) {
    const auto found = this->find(name);
    return (found != this->end() ? found : this->emplace(name, T()).first)->second;
  }
};

struct Excerpt {
  std::string id;  // as JSON
  std::string excerpt;
};

// What a rule measured, for choosing its threshold.
struct Measure {
  // Bins are of equal width from 0, and the last has no upper end.
  static constexpr int bins_below_threshold = 20;
  static constexpr int bins = 3 * bins_below_threshold + 1;

  struct Sample {
    double value = 0;
    Excerpt document;
  };

  double threshold = 0;  // above 0
  bool drops_above = false;
  std::array<int64_t, bins> counts{};
  std::vector<Sample> passed;  // these two are the few nearest to the threshold
  std::vector<Sample> failed;

  void count(const Document& document, double value, bool fails);
  void add(const Measure& later);
};

struct StageStats {
  int64_t in = 0;
  int64_t kept = 0;
  ByName<int64_t> reasons;                // of those that were dropped
  ByName<ByName<int64_t>> tallies;        // such as documents by language
  ByName<std::vector<Excerpt>> examples;  // the first few, by reason
  ByName<Measure> measures;               // by the rule's reason

  // Counts a document as dropped if there is a reason. Gives whether it is kept.
  bool count(const Document& document, std::optional<Reason> reason);
  void tally(std::string_view name, std::string_view key, int64_t amount = 1) {
    tallies[name][key] += amount;
  }

  void add(const StageStats& later);
};

// The file that a pass writes last for each part. A part without one is done again.
struct Summary {
  int64_t documents = 0;
  int64_t text_bytes = 0;
  int64_t largest = 0;  // document, in bytes

  // Set by the read pass: the group's records up to this part's end, and whether none follow.
  int64_t records = 0;
  bool is_last = false;

  ByName<StageStats> stages;  // of all stages so far

  void count(const Document& document);
  void add(const Summary& later);  // the sizes and the stages
};

void save_summary(const Summary& summary, const Path& file);
Summary load_summary(const Path& file);

}  // namespace triax::corpus::curate
