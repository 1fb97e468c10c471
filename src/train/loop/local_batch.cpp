#include "train/loop/local_batch.h"

#include <algorithm>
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
    : stream_(context.stream),
      all_tokens_(config.train.micro_batch * host.length),
      own_tokens_(
          even_part(all_tokens_, context.context_ranks.size(), context.context_ranks.rank())) {
  const int64_t length = host.length;
  const int64_t size = config.train.micro_batch;
  const int64_t count = std::ssize(host.sequence_of_row) / size;
  const auto take = [&](DType dtype, bool is_wanted) {
    return is_wanted ? context.arena.take(dtype, count, own_tokens_.size()) : runtime::Buffer();
  };
  const bool has_chat = config.has_conversations;
  positions_ = context.arena.take(DType::int32, has_chat ? count : 1, own_tokens_.size());
  ids_ = take(DType::int32, true);
  targets_ = take(DType::int32, true);
  if (config.masks_documents()) first_key_ = context.arena.take(DType::int32, count, all_tokens_);
  learned_rows_ = take(DType::int32, has_chat);
  learned_places_ = take(DType::int32, has_chat);
  losses_ = take(DType::fp32, true);
  z_losses_ = take(DType::fp32, config.train.z_loss > 0);

  for (int index = 0; index < count; ++index) {
    const auto part = [&](const runtime::Buffer& all) {
      return all ? all->part(index, count) : Tensor();
    };
    const auto unpadded = host.unpadded.begin() + index * size;
    micro_batches_.push_back(
        {.index = index,
         .sequences = size,
         .length = length,
         .context_parts = context.context_ranks.size(),
         .ids = part(ids_),
         .positions = has_chat ? part(positions_) : positions_->flat(),
         .targets = part(targets_),
         .first_key = part(first_key_),
         .documents = document_starts(host, index, all_tokens_),
         .is_long = config.model.is_long(length),
         .learned_rows = part(learned_rows_),
         .learned_places = part(learned_places_),
         .losses = part(losses_),
         .z_losses = part(z_losses_),
         .ends_step = index == count - 1,
         .first_token = host.sequence_of_row[index * size] * length + own_tokens_.begin,
         .unpadded = {unpadded, unpadded + size}});
  }
  place_losses(host);
  upload(host);
}

std::vector<int32_t> LocalBatch::own_part(const std::vector<int32_t>& values) const {
  std::vector<int32_t> own;
  for (auto first = values.begin(); first != values.end(); first += all_tokens_) {
    own.insert(own.end(), first + own_tokens_.begin, first + own_tokens_.end);
  }
  return own;
}

// Only tokens with targets have a place, and those of a micro-batch come first in it.
void LocalBatch::place_losses(const HostBatch& host) {
  for (int64_t row = 0; row < std::ssize(host.sequence_of_row); ++row) {
    if (host.sequence_of_row[row] >= host.sequences.end) break;
    model::MicroBatch& batch = micro_batches_[row * host.length / all_tokens_];
    const int64_t first = row % batch.sequences * host.length;
    const Range own = intersect(own_tokens_, {first, first + host.length});
    int64_t learned = own.size();
    if (!host.targets.empty() && !own.empty()) {
      const auto targets = host.targets.begin() + batch.index * all_tokens_;
      learned -= std::count(targets + own.begin, targets + own.end, -1);
    }
    const int64_t place = batch.index * batch.tokens() + batch.learned;
    places_.emplace_back(host.sequence_of_row[row], Range{place, place + learned});
    batch.learned += learned;
  }
}

void LocalBatch::upload(const HostBatch& host) {
  // With rotary positions, every stage reads them.
  std::vector<int32_t> positions = host.positions;
  for (int64_t i = std::ssize(positions); i < positions_->rows * all_tokens_; ++i) {
    positions.push_back(static_cast<int32_t>(i % host.length));
  }
  stream_.upload(own_part(positions).data(), *positions_);
  if (host.ids.empty()) return;
  stream_.upload(own_part(host.ids).data(), *ids_);
  if (first_key_) stream_.upload(host.first_key.data(), *first_key_);
  const std::vector<int32_t> targets = own_part(host.targets);
  learned_rows_ ? list_learned_rows(targets) : stream_.upload(targets.data(), *targets_);
}

// Each micro-batch's targets move to its front.
void LocalBatch::list_learned_rows(const std::vector<int32_t>& all_targets) {
  const int64_t tokens = micro_batches_.front().tokens();
  std::vector<int32_t> targets(all_targets.size(), -1);
  std::vector<int32_t> rows = targets;
  std::vector<int32_t> places = targets;
  for (int64_t first = 0; first < std::ssize(targets); first += tokens) {
    for (int32_t row = 0, place = 0; row < tokens; ++row) {
      if (all_targets[first + row] < 0) continue;
      targets[first + place] = all_targets[first + row];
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
