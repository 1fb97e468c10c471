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
    : stream_(context.stream) {
  const int64_t length = host.length;
  const int64_t size = config.train.micro_batch;
  const int64_t count = std::ssize(host.sequence_of_row) / size;
  const auto take = [&](DType dtype, bool is_wanted) {
    return is_wanted ? context.arena.take(dtype, count * size, length) : runtime::Buffer();
  };
  const bool has_chat = config.has_conversations;
  positions_ = context.arena.take(DType::int32, (has_chat ? count : 1) * size, length);
  ids_ = take(DType::int32, true);
  targets_ = take(DType::int32, true);
  first_key_ = take(DType::int32, config.masks_documents());
  learned_rows_ = take(DType::int32, has_chat);
  learned_places_ = take(DType::int32, has_chat);
  losses_ = take(DType::fp32, true);
  z_losses_ = take(DType::fp32, config.train.z_loss > 0);

  for (int index = 0; index < count; ++index) {
    const auto part = [&](const runtime::Buffer& all) {
      return all ? all->part(index, count) : Tensor();
    };
    micro_batches_.push_back({.index = index,
                              .sequences = size,
                              .length = length,
                              .ids = part(ids_),
                              .positions = has_chat ? part(positions_) : positions_->flat(),
                              .targets = part(targets_),
                              .first_key = part(first_key_),
                              .documents = document_starts(host, index, size * length),
                              .is_long = config.model.is_long(length),
                              .learned_rows = part(learned_rows_),
                              .learned_places = part(learned_places_),
                              .losses = part(losses_),
                              .z_losses = part(z_losses_),
                              .ends_step = index == count - 1,
                              .first_token = host.sequence_of_row[index * size] * length});
  }
  for (int64_t row = 0, first = 0; row < count * size; ++row) {
    if (row % size == 0) first = row * length;
    if (host.sequence_of_row[row] >= host.sequences.end) break;
    places_.emplace_back(host.sequence_of_row[row], Range{first, first + host.learned[row]});
    first += host.learned[row];
    micro_batches_[row / size].learned += host.learned[row];
  }
  upload(host);
}

void LocalBatch::upload(const HostBatch& host) {
  // With rotary positions, every stage reads them.
  std::vector<int32_t> positions = host.positions;
  for (int64_t i = std::ssize(positions); i < positions_->size(); ++i) {
    positions.push_back(static_cast<int32_t>(i % host.length));
  }
  stream_.upload(positions.data(), *positions_);
  if (host.ids.empty()) return;
  stream_.upload(host.ids.data(), *ids_);
  if (first_key_) stream_.upload(host.first_key.data(), *first_key_);
  learned_rows_ ? list_learned_rows(host) : stream_.upload(host.targets.data(), *targets_);
}

// Each micro-batch's targets move to its front.
void LocalBatch::list_learned_rows(const HostBatch& host) {
  const int64_t tokens = micro_batches_.front().tokens();
  std::vector<int32_t> targets(host.targets.size(), -1);
  std::vector<int32_t> rows = targets;
  std::vector<int32_t> places = targets;
  for (int64_t first = 0; first < std::ssize(targets); first += tokens) {
    for (int32_t row = 0, place = 0; row < tokens; ++row) {
      if (host.targets[first + row] < 0) continue;
      targets[first + place] = host.targets[first + row];
      rows[first + place] = row;
      places[first + row] = place++;
    }
  }
  stream_.upload(targets.data(), *targets_);
  stream_.upload(rows.data(), *learned_rows_);
  stream_.upload(places.data(), *learned_places_);
}

TokenLosses LocalBatch::request(const runtime::Buffer& losses) const {
  if (!losses) return {};
  const auto values = std::make_shared<float[]>(losses->size());
  stream_.download_later(*losses, values);
  return {places_, values};
}

void TokenLosses::add_to(std::vector<double>& by_sequence) const {
  for (const auto& [sequence, part] : places) {
    by_sequence[sequence] +=
        std::accumulate(values.get() + part.begin, values.get() + part.end, 0.0);
  }
}

}  // namespace triax::train
