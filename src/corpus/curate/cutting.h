// Cuts benchmark text out of a document, with a margin, and says what is left.
#pragma once

#include <string_view>
#include <vector>

#include "corpus/curate/task_index.h"

namespace triax::corpus::curate {

struct Cut {
  Range bytes;
  std::vector<NgramHit> matches;  // hits that overlap are one match, with the n-gram of the first
};

// `hits` are in the order of their starts. Each loses `margin` characters on both sides, and the
// rest of the sentences that those end in. Cuts that meet are one.
std::vector<Cut> plan_cuts(std::string_view text, const std::vector<NgramHit>& hits,
                           int64_t margin);

// What lies between the cuts and has more than `min_piece` characters, without outer whitespace.
std::vector<std::string_view> pieces_between(std::string_view text, const std::vector<Cut>& cuts,
                                             int64_t min_piece);

}  // namespace triax::corpus::curate
