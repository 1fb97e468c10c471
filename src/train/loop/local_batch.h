// A data rank's share of a batch, on the device and cut into micro-batches.
//
// Micro-batches are dealt round the data ranks. Every rank gets as many, all of one size; sequences
// past the batch's end are padding, which has no loss and no gradient.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "corpus/tokens/dataset.h"
#include "model/layers/micro_batch.h"
#include "train/config/run_config.h"

namespace triax::train {

// Gives sequence `index` of a batch.
using ReadSample = std::function<void(int64_t index, corpus::Sample& sample)>;

// A rank's losses, on their way to the host.
struct TokenLosses {
  std::vector<int64_t> sequence_of_row;  // -1 for padding
  int64_t length = 0;
  std::shared_ptr<float[]> values;  // [rows, length]

  // Once the stream has been waited for: adds each sequence's summed loss to its entry.
  void add_to(std::vector<double>& by_sequence) const;
};

class LocalBatch {
 public:
  // Of the batch's `sequences`. Without `read`, the tokens are left out.
  LocalBatch(const RunConfig& config, const model::Context& context, int data_rank, Range sequences,
             const ReadSample& read);

  std::vector<model::MicroBatch>& micro_batches() { return micro_batches_; }

  // After the output layer has run.
  TokenLosses request_losses() const;

 private:
  void upload(const ReadSample& read, bool document_mask) const;

  runtime::Stream& stream_;
  int64_t length_;
  std::vector<int64_t> sequence_of_row_;  // -1 for padding
  runtime::Buffer positions_;
  // Each is [this rank's sequences, length].
  runtime::Buffer ids_;
  runtime::Buffer targets_;
  runtime::Buffer first_key_;
  runtime::Buffer losses_;
  std::vector<model::MicroBatch> micro_batches_;
};

}  // namespace triax::train
