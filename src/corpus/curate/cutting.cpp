#include "corpus/curate/cutting.h"

#include <algorithm>

#include "base/text_tools.h"
#include "base/unicode.h"

namespace triax::corpus::curate {
namespace {

bool is_sentence_end(std::string_view text, int64_t place) {
  const std::string_view before = text.substr(0, place);
  return before.ends_with('.') || before.ends_with('!') || before.ends_with('?') ||
         before.ends_with("。") || before.ends_with("！") || before.ends_with("？");
}

// Neither search enters text that is already cut, which keeps the time linear.
int64_t widen_back(std::string_view text, int64_t place, int64_t margin, int64_t cut_to) {
  while (place > cut_to && margin > 0) margin -= is_continuation_byte(text[--place]) ? 0 : 1;
  while (place > cut_to && !is_sentence_end(text, place)) --place;
  return place;
}

int64_t widen_forward(std::string_view text, int64_t place, int64_t margin, int64_t cut_to) {
  if (cut_to == std::ssize(text)) return cut_to;
  place += static_cast<int64_t>(character_offset(text.substr(place), margin));
  place = std::max(place, cut_to);
  while (place < std::ssize(text) && !is_sentence_end(text, place)) ++place;
  return place;
}

std::vector<NgramHit> merge_overlapping(const std::vector<NgramHit>& hits) {
  std::vector<NgramHit> matches;
  for (const NgramHit& hit : hits) {
    if (matches.empty() || hit.bytes.begin >= matches.back().bytes.end) matches.push_back(hit);
    matches.back().bytes.end = std::max(matches.back().bytes.end, hit.bytes.end);
  }
  return matches;
}

}  // namespace

std::vector<Cut> plan_cuts(std::string_view text, const std::vector<NgramHit>& hits,
                           int64_t margin) {
  std::vector<Cut> cuts;
  for (const NgramHit& match : merge_overlapping(hits)) {
    const int64_t cut_to = cuts.empty() ? 0 : cuts.back().bytes.end;
    const int64_t begin = widen_back(text, match.bytes.begin, margin, cut_to);
    if (cuts.empty() || begin > cut_to) cuts.push_back({.bytes = {begin, begin}});
    cuts.back().bytes.end = widen_forward(text, match.bytes.end, margin, cut_to);
    cuts.back().matches.push_back(match);
  }
  return cuts;
}

std::vector<std::string_view> pieces_between(std::string_view text, const std::vector<Cut>& cuts,
                                             int64_t min_piece) {
  std::vector<std::string_view> pieces;
  const auto add = [&](std::string_view piece) {
    piece = strip(piece);
    if (count_characters(piece) > min_piece) pieces.push_back(piece);
  };
  int64_t begin = 0;
  for (const Cut& cut : cuts) {
    add(text.substr(begin, cut.bytes.begin - begin));
    begin = cut.bytes.end;
  }
  add(text.substr(begin));
  return pieces;
}

}  // namespace triax::corpus::curate
