// A data rank's part of a batch, uploaded to the device and cut into micro-batches. A context rank
// takes its run of each micro-batch's tokens.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "model/layers/layer.h"
#include "train/loop/host_batch.h"

namespace triax::train {

// A rank's losses, on their way to the host.
struct TokenLosses {
  std::vector<std::pair<int64_t, Range>> places;  // each sequence, and its part of the values
  std::shared_ptr<float[]> values;

  // Once the stream has been waited for: adds each sequence's summed loss to its entry.
  void add_to(std::vector<double>& by_sequence) const;
};

class LocalBatch {
 public:
  LocalBatch(const RunConfig& config, const model::Context& context, const HostBatch& host);

  std::vector<model::MicroBatch>& micro_batches() { return micro_batches_; }

  // After the output layer has run.
  TokenLosses request_losses() const { return request(losses_); }
  TokenLosses request_z_losses() const { return request(z_losses_); }

 private:
  TokenLosses request(const runtime::Buffer& losses) const;

  // This rank's tokens of a [rows, length] matrix.
  std::vector<int32_t> own_part(const std::vector<int32_t>& values) const;
  void place_losses(const HostBatch& host);
  void upload(const HostBatch& host);
  void list_learned_rows(const std::vector<int32_t>& all_targets);

  runtime::Stream& stream_;
  int64_t all_tokens_;  // of a micro-batch
  Range own_tokens_;    // of those
  std::vector<std::pair<int64_t, Range>> places_;
  runtime::Buffer positions_;  // of one micro-batch, unless conversations make them differ
  // Each has a row for each micro-batch.
  runtime::Buffer ids_;
  runtime::Buffer targets_;
  runtime::Buffer first_key_;
  runtime::Buffer learned_rows_;
  runtime::Buffer learned_places_;
  runtime::Buffer losses_;
  runtime::Buffer z_losses_;
  std::vector<model::MicroBatch> micro_batches_;
};

}  // namespace triax::train
