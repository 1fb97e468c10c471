// A data rank's part of a batch, in the host's memory.
//
// Micro-batches are dealt round the data ranks. Every rank gets as many, all of one size; sequences
// past the batch's end are padding, which has no loss and no gradient.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "corpus/tokens/dataset.h"
#include "train/config/run_config.h"

namespace triax::train {

// Gives sequence `index` of a batch.
using ReadSample = std::function<void(int64_t index, corpus::Sample& sample)>;

struct HostBatch {
  Range sequences;  // over all data ranks
  int64_t length = 0;
  std::vector<int64_t> sequence_of_row;  // sequences.end or more for padding
  // Each is [rows, length], or empty if it was not read.
  std::vector<int32_t> ids;
  std::vector<int32_t> targets;    // -1 for padding, and where nothing is learned
  std::vector<int32_t> first_key;  // where each token's attention starts, under masks_documents()
  std::vector<int32_t> positions;  // only in a run with conversations
  // These are by row, and are set even if nothing was read.
  std::vector<int64_t> learned;   // the targets that are not -1
  std::vector<int64_t> unpadded;  // the tokens up to the last of those
};

// Without `read`, the tokens are left out.
HostBatch read_host_batch(const RunConfig& config, int data_rank, Range sequences,
                          const ReadSample& read);

}  // namespace triax::train
