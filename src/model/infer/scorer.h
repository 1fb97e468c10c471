// The log-probabilities of a fixed set of requests, on any layout.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/engine/forward_pass.h"
#include "model/infer/language_model.h"
#include "model/infer/packing.h"

namespace triax::model {

constexpr int64_t default_pack_tokens = 1536;  // enough for products at full speed

// Immutable, so ranks that are threads may share one. Data ranks take turns at the packs.
class Scorer {
 public:
  // A micro-batch has about `pack_tokens`, as pack_requests describes.
  Scorer(std::span<const ScoreRequest> requests, int64_t pack_tokens);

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
