#include "train/loop/host_batch.h"

#include <algorithm>
#include <numeric>

namespace triax::train {
namespace {

void read_tokens(const ReadSample& read, bool document_mask, HostBatch& batch) {
  const int64_t rows = std::ssize(batch.sequence_of_row);
  const int64_t length = batch.length;
  batch.ids.assign(rows * length, 0);
  batch.targets.assign(rows * length, -1);
  if (document_mask) batch.first_key.assign(rows * length, 0);
  corpus::Sample sample;
  for (int64_t row = 0; row < rows && batch.sequence_of_row[row] < batch.sequences.end; ++row) {
    read(batch.sequence_of_row[row], sample);
    std::copy_n(sample.tokens.begin(), length, batch.ids.begin() + row * length);
    std::copy_n(sample.tokens.begin() + 1, length, batch.targets.begin() + row * length);
    if (!document_mask) continue;
    const auto keys = batch.first_key.begin() + row * length;
    for (const int32_t start : sample.document_starts) keys[start] = start;
    std::partial_sum(keys, keys + length, keys,
                     [](int32_t a, int32_t b) { return std::max(a, b); });
  }
}

}  // namespace

HostBatch read_host_batch(const RunConfig& config, int data_rank, Range sequences,
                          const ReadSample& read) {
  HostBatch batch{.sequences = sequences, .length = config.train.sequence_length};
  const int64_t size = config.train.micro_batch;
  const int64_t round = size * config.parallel.layout.data;
  for (int64_t first = sequences.begin; first < sequences.end; first += round) {
    for (int64_t row = 0; row < size; ++row) {
      batch.sequence_of_row.push_back(first + data_rank * size + row);
    }
  }
  if (read) read_tokens(read, config.document_mask, batch);
  return batch;
}

}  // namespace triax::train
