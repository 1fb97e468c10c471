#include "train/loop/host_batch.h"

#include <algorithm>
#include <numeric>

namespace triax::train {
namespace {

void place_sample(const corpus::Sample& sample, bool document_mask, int64_t row, HostBatch& batch) {
  const int64_t length = batch.length;
  const bool is_chat = !sample.targets.empty();
  const auto targets = is_chat ? sample.targets.begin() : sample.tokens.begin() + 1;
  std::copy_n(sample.tokens.begin(), length, batch.ids.begin() + row * length);
  std::copy_n(targets, length, batch.targets.begin() + row * length);
  batch.learned[row] = length - std::count(targets, targets + length, -1);
  while (batch.unpadded[row] > 0 && targets[batch.unpadded[row] - 1] < 0) --batch.unpadded[row];
  if (batch.first_key.empty()) return;

  const auto keys = batch.first_key.begin() + row * length;
  for (const int32_t start : sample.document_starts)
    keys[start] = document_mask || is_chat ? start : 0;
  std::partial_sum(keys, keys + length, keys, [](int32_t a, int32_t b) { return std::max(a, b); });
  for (int32_t at = 0; at < length && !batch.positions.empty(); ++at) {
    batch.positions[row * length + at] = at - (is_chat ? keys[at] : 0);
  }
}

void read_tokens(const ReadSample& read, const RunConfig& config, HostBatch& batch) {
  const int64_t rows = std::ssize(batch.sequence_of_row);
  batch.ids.assign(rows * batch.length, 0);
  batch.targets.assign(rows * batch.length, -1);
  if (config.masks_documents()) batch.first_key = batch.ids;
  if (config.has_conversations) batch.positions = batch.ids;
  corpus::Sample sample;
  for (int64_t row = 0; row < rows && batch.sequence_of_row[row] < batch.sequences.end; ++row) {
    read(batch.sequence_of_row[row], sample);
    place_sample(sample, config.document_mask, row, batch);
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
      const int64_t sequence = batch.sequence_of_row.emplace_back(first + data_rank * size + row);
      batch.learned.push_back(sequence < sequences.end ? batch.length : 0);
    }
  }
  batch.unpadded = batch.learned;
  if (read) read_tokens(read, config, batch);
  return batch;
}

}  // namespace triax::train
