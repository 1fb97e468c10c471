#include "corpus/curate/stage_stats.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text_tools.h"

namespace triax::corpus::curate {
namespace {

constexpr size_t examples_per_reason = 5;
constexpr int64_t excerpt_characters = 300;

}  // namespace

bool StageStats::count(const Document& document, std::optional<Reason> reason) {
  ++in;
  ++(reason ? reasons[*reason] : kept);
  if (reason && examples[*reason].size() < examples_per_reason) {
    const size_t end = character_offset(document.text, excerpt_characters);
    examples[*reason].push_back({document.id, document.text.substr(0, end)});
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
  for (const auto& [reason, more] : later.examples) {
    for (const DroppedExample& example : more) {
      if (examples[reason].size() < examples_per_reason) examples[reason].push_back(example);
    }
  }
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DroppedExample, id, excerpt)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StageStats, in, kept, reasons, tallies, examples)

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
