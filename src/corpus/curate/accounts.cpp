#include "corpus/curate/accounts.h"

#include "base/text_tools.h"

namespace triax::corpus::curate {
namespace {

constexpr size_t examples_per_reason = 5;
constexpr int64_t excerpt_characters = 300;

// As operator[], without making a string of a key that is there.
template <typename Map>
Map::mapped_type& entry_of(Map& map, std::string_view key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : map[std::string(key)];
}

}  // namespace

bool Account::settle(const Document& document, std::string_view reason_to_drop) {
  if (reason_to_drop.empty()) {
    ++kept;
    return true;
  }
  ++entry_of(reasons, reason_to_drop);
  if (auto& shown = entry_of(examples, reason_to_drop); shown.size() < examples_per_reason) {
    const size_t end = character_offset(document.text, excerpt_characters);
    shown.push_back({document.id, document.text.substr(0, end)});
  }
  return false;
}

void Account::tally(std::string_view name, std::string_view key, int64_t count) {
  entry_of(entry_of(tallies, name), key) += count;
}

int64_t Account::dropped() const {
  int64_t total = 0;
  for (const auto& [reason, count] : reasons) total += count;
  return total;
}

void Account::add(const Account& later) {
  in += later.in;
  kept += later.kept;
  for (const auto& [reason, count] : later.reasons) reasons[reason] += count;
  for (const auto& [name, counts] : later.tallies) {
    for (const auto& [key, count] : counts) tally(name, key, count);
  }
  for (const auto& [reason, more] : later.examples) {
    std::vector<DroppedExample>& shown = examples[reason];
    for (const DroppedExample& example : more) {
      if (shown.size() < examples_per_reason) shown.push_back(example);
    }
  }
}

void Accounts::add(const Accounts& later) {
  for (size_t stage = 0; stage < stages_.size(); ++stage) stages_[stage].add(later.stages_[stage]);
}

}  // namespace triax::corpus::curate
