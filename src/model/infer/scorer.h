// The log-probabilities of a fixed set of requests, on any layout.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/engine/engine.h"
#include "model/infer/language_model.h"

namespace triax::model {

// Lays scoring requests out as the rows of micro-batches, without padding. A pack is a forest of
// tokens, listed depth first, in which requests with a common prefix share its rows.
struct Pack {
  // By row.
  std::vector<int32_t> ids;
  std::vector<int32_t> positions;
  std::vector<int32_t> roots;             // the first row of its tree
  std::vector<int32_t> last_descendants;  // or the row itself
  std::vector<int32_t> window_starts;     // the first of its ancestors in the model's window

  // By scored token.
  std::vector<int32_t> scoring_rows;
  std::vector<int32_t> targets;
  std::vector<int64_t> requests;

  bool is_long = false;  // ModelConfig::is_long of all its requests
};

// A pack has about `usual_rows`. It grows to four times that rather than cut off a long shared
// prefix, and as far as one request needs. Each request lies in one pack.
std::vector<Pack> pack_requests(std::span<const ScoreRequest> requests, int64_t usual_rows,
                                const ModelConfig& model);

constexpr int64_t default_pack_tokens = 1536;  // enough for products at full speed

// Immutable, so ranks that are threads may share one. Data ranks take turns at the packs.
class Scorer {
 public:
  // A micro-batch has about `pack_tokens`, as pack_requests describes.
  Scorer(std::span<const ScoreRequest> requests, int64_t pack_tokens, const ModelConfig& model);

  // Allocates the buffers that `run` would, so that they can be measured.
  void dry_run(const ForwardPass& pass) const;

  // Collective, and the same on every rank. `show` may be empty.
  std::vector<Score> run(const ForwardPass& pass, const ShowProgress& show) const;

 private:
  // The packs that go through the pipeline together, over all data ranks.
  std::vector<std::span<const Pack>> rounds(const runtime::Layout& layout) const;

  int64_t request_count_;
  std::vector<Pack> packs_;
};

}  // namespace triax::model
