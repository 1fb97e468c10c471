#include "train/loop/local_batch.h"

#include <algorithm>
#include <numeric>

namespace triax::train {

LocalBatch::LocalBatch(const RunConfig& config, const model::Context& context, int data_rank,
                       Range sequences, const ReadSample& read)
    : stream_(context.stream), length_(config.train.sequence_length) {
  const int64_t size = config.train.micro_batch;
  const int64_t round = size * config.parallel.layout.data;
  const int64_t count = ceil_div(sequences.size(), round);
  positions_ = context.arena.take(DType::int32, size, length_);
  ids_ = context.arena.take(DType::int32, count * size, length_);
  targets_ = context.arena.take(DType::int32, count * size, length_);
  if (config.document_mask) first_key_ = context.arena.take(DType::int32, count * size, length_);
  losses_ = context.arena.take(DType::fp32, count * size, length_);

  for (int index = 0; index < count; ++index) {
    const int64_t first = sequences.begin + index * round + data_rank * size;
    for (int64_t sequence = first; sequence < first + size; ++sequence) {
      sequence_of_row_.push_back(sequence < sequences.end ? sequence : -1);
    }
    const auto part = [&](const runtime::Buffer& all) {
      return all ? all->part(index, count) : Tensor();
    };
    micro_batches_.push_back({.index = index,
                              .sequences = size,
                              .length = length_,
                              .ids = part(ids_),
                              .positions = positions_->flat(),
                              .targets = part(targets_),
                              .first_key = part(first_key_),
                              .losses = part(losses_),
                              .ends_step = index == count - 1,
                              .first_token = first * length_});
  }
  // With rotary positions, every stage reads them.
  std::vector<int32_t> positions(positions_->size());
  for (size_t i = 0; i < positions.size(); ++i) positions[i] = static_cast<int32_t>(i % length_);
  stream_.upload(positions.data(), *positions_);
  if (read) upload(read, config.document_mask);
}

void LocalBatch::upload(const ReadSample& read, bool document_mask) const {
  std::vector<int32_t> ids(ids_->size(), 0);
  std::vector<int32_t> targets(ids.size(), -1);
  std::vector<int32_t> first_key(document_mask ? ids.size() : 0, 0);
  corpus::Sample sample;
  for (int64_t row = 0; row < ids_->rows; ++row) {
    if (sequence_of_row_[row] < 0) continue;
    read(sequence_of_row_[row], sample);
    std::copy_n(sample.tokens.begin(), length_, ids.begin() + row * length_);
    std::copy_n(sample.tokens.begin() + 1, length_, targets.begin() + row * length_);
    if (!document_mask) continue;
    const auto keys = first_key.begin() + row * length_;
    for (const int32_t start : sample.document_starts) keys[start] = start;
    std::partial_sum(keys, keys + length_, keys,
                     [](int32_t a, int32_t b) { return std::max(a, b); });
  }
  stream_.upload(ids.data(), *ids_);
  stream_.upload(targets.data(), *targets_);
  if (document_mask) stream_.upload(first_key.data(), *first_key_);
}

TokenLosses LocalBatch::request_losses() const {
  const auto values = std::make_shared<float[]>(losses_->size());
  stream_.download_later(*losses_, values);
  return {sequence_of_row_, length_, values};
}

void TokenLosses::add_to(std::vector<double>& by_sequence) const {
  for (int64_t row = 0; row < std::ssize(sequence_of_row); ++row) {
    if (sequence_of_row[row] < 0) continue;
    const float* first = values.get() + row * length;
    by_sequence[sequence_of_row[row]] += std::accumulate(first, first + length, 0.0);
  }
}

}  // namespace triax::train
