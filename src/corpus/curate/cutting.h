// Cuts benchmark text out of a document, with a margin, and says what is left.
#pragma once

#include <string_view>
#include <vector>

#include "corpus/curate/task_index.h"

namespace triax::corpus::curate {

struct Cut {
  Range bytes;
  std::vector<NgramHit> matches;  // overlapping hits merge and keep the first one's n-gram
};

// `hits` are in the order of their starts. A cut is a hit plus `margin` characters on both sides,
// widened to whole sentences. Cuts that touch are merged.
std::vector<Cut> plan_cuts(std::string_view text, const std::vector<NgramHit>& hits,
                           int64_t margin);

// What lies between the cuts and has more than `min_piece` characters, without outer whitespace.
std::vector<std::string_view> pieces_between(std::string_view text, const std::vector<Cut>& cuts,
                                             int64_t min_piece);

}  // namespace triax::corpus::curate
