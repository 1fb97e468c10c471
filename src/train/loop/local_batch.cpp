#include "train/loop/local_batch.h"

#include <numeric>

namespace triax::train {
namespace {

// The tokens of a micro-batch at which its documents start. None if they were not read.
std::vector<int64_t> document_starts(const HostBatch& host, int64_t index, int64_t tokens) {
  std::vector<int64_t> starts;
  for (int64_t token = 0; token < tokens && !host.first_key.empty(); ++token) {
    if (host.first_key[index * tokens + token] == token % host.length) starts.push_back(token);
  }
  return starts;
}

}  // namespace

LocalBatch::LocalBatch(const RunConfig& config, const model::Context& context,
                       const HostBatch& host)
    : stream_(context.stream), length_(host.length), sequence_of_row_(host.sequence_of_row) {
  std::erase_if(sequence_of_row_, [&](int64_t sequence) { return sequence >= host.sequences.end; });
  const int64_t size = config.train.micro_batch;
  const int64_t count = std::ssize(host.sequence_of_row) / size;
  positions_ = context.arena.take(DType::int32, size, length_);
  ids_ = context.arena.take(DType::int32, count * size, length_);
  targets_ = context.arena.take(DType::int32, count * size, length_);
  if (config.document_mask) first_key_ = context.arena.take(DType::int32, count * size, length_);
  losses_ = context.arena.take(DType::fp32, count * size, length_);
  if (config.train.z_loss > 0) z_losses_ = context.arena.take(DType::fp32, count * size, length_);

  for (int index = 0; index < count; ++index) {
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
                              .documents = document_starts(host, index, size * length_),
                              .is_long = config.model.is_long(length_),
                              .losses = part(losses_),
                              .z_losses = part(z_losses_),
                              .ends_step = index == count - 1,
                              .first_token = host.sequence_of_row[index * size] * length_});
  }
  // With rotary positions, every stage reads them.
  std::vector<int32_t> positions(positions_->size());
  for (size_t i = 0; i < positions.size(); ++i) positions[i] = static_cast<int32_t>(i % length_);
  stream_.upload(positions.data(), *positions_);
  if (host.ids.empty()) return;
  stream_.upload(host.ids.data(), *ids_);
  stream_.upload(host.targets.data(), *targets_);
  if (first_key_) stream_.upload(host.first_key.data(), *first_key_);
}

TokenLosses LocalBatch::request(const runtime::Buffer& losses) const {
  if (!losses) return {};
  const auto values = std::make_shared<float[]>(losses->size());
  stream_.download_later(*losses, values);
  return {sequence_of_row_, length_, values};
}

void TokenLosses::add_to(std::vector<double>& by_sequence) const {
  for (int64_t row = 0; row < std::ssize(sequence_of_row); ++row) {
    const float* first = values.get() + row * length;
    by_sequence[sequence_of_row[row]] += std::accumulate(first, first + length, 0.0);
  }
}

}  // namespace triax::train
