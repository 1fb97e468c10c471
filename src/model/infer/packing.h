// Lays scoring requests out as the rows of micro-batches, without padding. A pack is a forest of
// tokens, listed depth first, in which requests with a common prefix share its rows.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/infer/language_model.h"

namespace triax::model {

struct Pack {
  // By row.
  std::vector<int32_t> ids;
  std::vector<int32_t> positions;
  std::vector<int32_t> roots;             // the first row of its tree
  std::vector<int32_t> last_descendants;  // or the row itself

  // By scored token.
  std::vector<int32_t> scoring_rows;
  std::vector<int32_t> targets;
  std::vector<int64_t> requests;
};

// A pack has about `usual_rows`. It grows to four times that rather than cut off a long shared
// prefix, and as far as one request needs. Each request lies in one pack.
std::vector<Pack> pack_requests(std::span<const ScoreRequest> requests, int64_t usual_rows);

}  // namespace triax::model
