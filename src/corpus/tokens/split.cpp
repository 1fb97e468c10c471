#include "corpus/tokens/split.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

namespace triax::corpus {
namespace {

constexpr int64_t most_cells = 1 << 15;

// The cut moves to the nearest start of a document, unless that changes either part by more than
// half or leaves it with under `least` tokens.
RangeSet hold_out_end(const Documents& documents, int64_t wanted, int64_t least) {
  const int64_t total = documents.tokens();
  const int64_t cut = total - wanted;
  auto [nearer, farther] = documents.document(documents.find(cut));
  if (farther - cut < cut - nearer) std::swap(nearer, farther);
  for (const int64_t start : {nearer, farther}) {
    const bool close = 2 * std::abs(start - cut) <= std::min(cut, wanted);
    if (close && start >= least && total - start >= least) return {{start, total}};
  }
  return wanted >= least ? RangeSet{{cut, total}} : RangeSet();
}

// A cell has about one document, or a stretch of a long one. Their number does not depend on the
// fraction, so a smaller fraction holds out a part of what a larger one does.
int64_t count_cells(const Documents& documents) {
  const auto root = static_cast<int64_t>(std::sqrt(static_cast<double>(documents.tokens())));
  return std::clamp<int64_t>(std::max(documents.count(), root / 2), 1, most_cells);
}

// Steps by the golden ratio visit every cell once, and any number of first visits is evenly spread.
int64_t golden_stride(int64_t cells) {
  auto stride = static_cast<int64_t>(static_cast<double>(cells) / std::numbers::phi);
  while (std::gcd(stride, cells) != 1) ++stride;
  return stride;
}

// The source is cut into cells of equally many tokens, and a document belongs to the cell in which
// it ends. So each is as likely to be held out, whatever its length.
RangeSet hold_out_spread(const Documents& documents, int64_t wanted, int64_t least) {
  const int64_t total = documents.tokens();
  const int64_t longest_whole = std::min(wanted, total - wanted) * 3 / 2;
  // The tokens around `position` that must stay together.
  const auto unit_at = [&](int64_t position) -> Range {
    if (position >= total) return {total, total};
    const Range document = documents.document(documents.find(position));
    documents.release_pages_near(position);
    return document.size() > longest_whole ? Range{position, position + 1} : document;
  };
  const int64_t enough = std::max(least, wanted / 2);
  const int64_t cells = count_cells(documents);
  const int64_t stride = golden_stride(cells);
  std::vector<Range> ranges;
  for (int64_t visit = 1, taken = 0; visit <= cells; ++visit) {
    const Range cell = even_part(total, cells, visit * stride % cells);
    const Range range{unit_at(cell.begin).begin, unit_at(cell.end).begin};
    if (taken + range.size() < wanted) {
      ranges.push_back(range);
      taken += range.size();
      continue;
    }
    const int64_t cut = range.begin + wanted - taken;
    const Range last = unit_at(cut);
    const bool rounds_down =
        cut - last.begin <= last.end - cut && taken + last.begin - range.begin >= enough;
    ranges.push_back({range.begin, rounds_down ? last.begin : last.end});
    break;
  }
  return merged(std::move(ranges));
}

}  // namespace

RangeSet merged(std::vector<Range> ranges) {
  std::erase_if(ranges, [](Range range) { return range.empty(); });
  std::ranges::sort(ranges, {}, &Range::begin);
  RangeSet set;
  for (const Range range : ranges) {
    if (set.empty() || set.back().end < range.begin) set.push_back(range);
    set.back().end = std::max(set.back().end, range.end);
  }
  return set;
}

RangeSet complement(const RangeSet& ranges, int64_t total) {
  std::vector<Range> gaps = {{0, total}};
  for (const Range range : ranges) {
    gaps.back().end = range.begin;
    gaps.push_back({range.end, total});
  }
  return merged(std::move(gaps));
}

int64_t size_of(const RangeSet& ranges) {
  int64_t size = 0;
  for (const Range range : ranges) size += range.size();
  return size;
}

RangeSet held_out(const Documents& documents, SplitRule rule, int64_t least) {
  const int64_t wanted = std::llround(rule.fraction * static_cast<double>(documents.tokens()));
  if (wanted == 0) return {};
  if (rule.kind == SplitRule::Kind::end) return hold_out_end(documents, wanted, least);
  return wanted >= least ? hold_out_spread(documents, wanted, least) : RangeSet();
}

}  // namespace triax::corpus
