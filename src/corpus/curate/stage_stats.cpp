#include "corpus/curate/stage_stats.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text_tools.h"

namespace triax::corpus::curate {
namespace {

constexpr size_t examples_per_reason = 5;
constexpr int64_t excerpt_characters = 300;
constexpr size_t samples_per_side = 3;

Excerpt excerpt_of(const Document& document) {
  return {document.id,
          document.text.substr(0, character_offset(document.text, excerpt_characters))};
}

// Of samples that are equally near, the earlier ones stay.
template <typename Make>
void keep_if_near(std::vector<Measure::Sample>& samples, double threshold, double value,
                  const Make& make_excerpt) {
  const auto place = std::ranges::find_if(samples, [&](const Measure::Sample& sample) {
    return std::abs(sample.value - threshold) > std::abs(value - threshold);
  });
  if (place == samples.end() && samples.size() == samples_per_side) return;
  samples.insert(place, {value, make_excerpt()});
  if (samples.size() > samples_per_side) samples.pop_back();
}

}  // namespace

void Measure::count(const Document& document, double value, bool fails) {
  // A value at the threshold passes, and so belongs to a bin on that side.
  const bool is_above = fails == drops_above;
  const double bin = std::clamp<double>(value / threshold * bins_below_threshold,
                                        is_above ? bins_below_threshold : 0,
                                        (is_above ? bins : bins_below_threshold) - 1);
  ++counts[static_cast<size_t>(bin)];
  keep_if_near(fails ? failed : passed, threshold, value, [&] { return excerpt_of(document); });
}

void Measure::add(const Measure& later) {
  threshold = later.threshold;
  drops_above = later.drops_above;
  std::ranges::transform(counts, later.counts, counts.begin(), std::plus());
  for (const auto side : {&Measure::passed, &Measure::failed}) {
    for (const Sample& sample : later.*side) {
      keep_if_near(this->*side, threshold, sample.value, [&] { return sample.document; });
    }
  }
}

bool StageStats::count(const Document& document, std::optional<Reason> reason) {
  ++in;
  ++(reason ? reasons[*reason] : kept);
  if (reason && examples[*reason].size() < examples_per_reason) {
    examples[*reason].push_back(excerpt_of(document));
  }
  return !reason;
}

void StageStats::add(const StageStats& later) {
  in += later.in;
  kept += later.kept;
  for (const auto& [reason, amount] : later.reasons) reasons[reason] += amount;
  for (const auto& [name, amounts] : later.tallies) {
    for (const auto& [key, amount] : amounts) tally(name, key, amount);
  }
  for (const auto& [rule, measure] : later.measures) measures[rule].add(measure);
  for (const auto& [reason, more] : later.examples) {
    for (const Excerpt& example : more) {
      if (examples[reason].size() < examples_per_reason) examples[reason].push_back(example);
    }
  }
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Excerpt, id, excerpt)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measure::Sample, value, document)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measure, threshold, drops_above, counts, passed, failed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StageStats, in, kept, reasons, tallies, examples, measures)

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Summary, documents, text_bytes, largest, records, is_last)

void Summary::count(const Document& document) {
  ++documents;
  text_bytes += std::ssize(document.text);
  largest = std::max(largest, std::ssize(document.text) + std::ssize(document.fields));
}

void Summary::add(const Summary& later) {
  documents += later.documents;
  text_bytes += later.text_bytes;
  largest = std::max(largest, later.largest);
  for (const auto& [name, stats] : later.stages) stages[name].add(stats);
}

void save_summary(const Summary& summary, const Path& file) {
  nlohmann::json json = summary;
  json["accounts"] = summary.stages;
  write_file(file, json.dump());
}

Summary load_summary(const Path& file) {
  try {
    const auto json = nlohmann::json::parse(read_file(file));
    auto summary = json.get<Summary>();
    json.at("accounts").get_to(summary.stages);
    return summary;
  } catch (const nlohmann::json::exception&) {
    throw InputError("{}: is damaged; start again with --overwrite", file.string());
  }
}

}  // namespace triax::corpus::curate
