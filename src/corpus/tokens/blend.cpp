#include "corpus/tokens/blend.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "base/error.h"

namespace triax::corpus {
namespace {

// The given sources with their new weights, then those that only `from` has, all with their counts.
std::vector<BlendPosition::Source> carry_counts(const std::vector<SourceInfo>& sources,
                                                const BlendPosition& from) {
  std::vector<BlendPosition::Source> carried;
  std::map<std::string_view, size_t> places;
  for (const SourceInfo& source : sources) {
    places.emplace(source.name, carried.size());
    carried.push_back({source.name, source.weight});
  }
  for (const BlendPosition::Source& old : from.sources) {
    const auto [place, removed] = places.emplace(old.name, carried.size());
    if (removed) carried.push_back({old.name, 0});
    carried[place->second].taken = old.taken;
    carried[place->second].taken_before = old.taken_before;
  }
  return carried;
}

std::map<std::string_view, double> weights_in_use(const BlendPosition& position) {
  std::map<std::string_view, double> weights;
  for (const BlendPosition::Source& source : position.sources) {
    if (source.weight > 0) weights.emplace(source.name, source.weight);
  }
  return weights;
}

bool counts_add_up(const BlendPosition& position) {
  int64_t left = position.samples;
  for (const BlendPosition::Source& source : position.sources) {
    if (source.taken_before < 0 || source.taken < source.taken_before || source.taken > left) {
      return false;
    }
    left -= source.taken;
  }
  return left == 0;
}

}  // namespace

Blend::Blend(const std::vector<SourceInfo>& sources, const BlendPosition& from)
    : position_{from.samples, carry_counts(sources, from)} {
  if (!counts_add_up(position_)) {
    throw InputError(
        "the saved data position is damaged: its sources' counts do not add up to its {} samples; "
        "use another checkpoint",
        from.samples);
  }
  const auto weights = weights_in_use(position_);
  ensure(!weights.empty(), "a blend has a source with a positive weight");
  const bool changed = weights != weights_in_use(from);
  for (BlendPosition::Source& source : position_.sources) {
    if (changed) source.taken_before = source.taken;
    since_change_ += source.taken - source.taken_before;
  }
}

Draw Blend::next() {
  const auto due = static_cast<double>(std::max<int64_t>(since_change_, 1));
  int best = -1;
  double largest_lag = 0;
  for (int i = 0; i < std::ssize(position_.sources); ++i) {
    const BlendPosition::Source& source = position_.sources[i];
    const double lag =
        source.weight * due - static_cast<double>(source.taken - source.taken_before);
    if (source.weight > 0 && (best < 0 || lag > largest_lag)) {
      best = i;
      largest_lag = lag;
    }
  }
  ++since_change_;
  ++position_.samples;
  return {best, position_.sources[best].taken++};
}

}  // namespace triax::corpus
