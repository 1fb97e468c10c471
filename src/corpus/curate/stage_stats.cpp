#include "corpus/curate/stage_stats.h"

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

}  // namespace triax::corpus::curate
