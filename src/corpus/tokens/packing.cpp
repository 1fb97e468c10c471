#include "corpus/tokens/packing.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/random.h"
#include "corpus/tokens/permutation.h"

namespace triax::corpus {

Packing::Packing(const Documents& conversations, const RangeSet& part, int64_t sequence_length) {
  std::vector<Range> waiting;
  for (const Range range : part) {
    for (int64_t index = conversations.find(range.begin); index < conversations.count(); ++index) {
      const Range tokens = conversations.document(index);
      if (tokens.begin >= range.end) break;
      if (tokens.begin < range.begin || tokens.size() < 2) continue;
      longest_ = std::max(longest_, tokens.size() - 1);
      tokens.size() - 1 > sequence_length ? void(++too_long_) : waiting.push_back(tokens);
    }
  }
  // Among equals the order is random, so that neighbours in a file do not share a sample.
  std::ranges::sort(waiting, {}, [](Range tokens) {
    return std::tuple(-tokens.size(), random_bits(0, tokens.begin), tokens.begin);
  });
  std::multimap<int64_t, size_t> samples_by_room;
  for (const Range tokens : waiting) {
    auto best = samples_by_room.lower_bound(tokens.size() - 1);
    if (best == samples_by_room.end()) {
      best = samples_by_room.emplace(sequence_length, samples_.size());
      samples_.emplace_back();
    }
    samples_[best->second].push_back(tokens);
    samples_by_room.emplace(best->first - (tokens.size() - 1), best->second);
    samples_by_room.erase(best);
    tokens_ += tokens.size();
  }
}

std::vector<Range> Packing::training_sample(uint64_t key, int64_t index) const {
  return samples_.at(permute(random_bits(key, index / samples()), samples(), index % samples()));
}

std::vector<Range> Packing::validation_sample(int64_t index) const {
  return samples_.at(permute(derive_key(0, "validation"), samples(), index));
}

}  // namespace triax::corpus
