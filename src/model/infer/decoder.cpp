#include "model/infer/decoder.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "base/error.h"

namespace triax::model {
namespace {

constexpr int64_t most_run_tokens = 1024;

runtime::FlatBuffer take_cache(const ForwardPass& pass, int64_t rows) {
  const ModelConfig& model = pass.context.model;
  std::vector<runtime::FlatBuffer::Shape> shapes;
  shapes.reserve(model.layers);
  for (int64_t block = 0; block < model.layers; ++block) {
    shapes.push_back(
        {pass.engine.has_block(block) ? rows : 0, 2 * model.kv_width() / pass.mesh.layout.tensor});
  }
  return {pass.context.arena, pass.context.dtype, shapes};
}

}  // namespace

Decoder::Decoder(const ForwardPass& pass, int64_t sequences, int64_t capacity)
    : pass_(pass),
      sequences_(sequences),
      capacity_(capacity),
      cache_(take_cache(pass, sequences * capacity)),
      logits_(pass.context.arena.take(DType::fp32, sequences,
                                      pass.ids_of(pass.mesh.coordinate.tensor).size())) {}

void Decoder::start(std::span<const int32_t> prompt) {
  clear();
  feed_in_runs(prompt, 1);
  runtime::Stream& stream = pass_.context.stream;
  for (int64_t sequence = 1; sequence < sequences_; ++sequence) {
    stream.run(
        runtime::Copy{.in = logits_->slice_rows(0, 1), .out = logits_->slice_rows(sequence, 1)});
    for (const Tensor& block : cache_.views()) {
      if (block.rows == 0) continue;
      stream.run(runtime::Copy{.in = block.slice_rows(0, filled_),
                               .out = block.slice_rows(sequence * capacity_, filled_)});
    }
  }
}

void Decoder::feed(std::span<const int32_t> tokens) { feed_in_runs(tokens, sequences_); }

void Decoder::feed_in_runs(std::span<const int32_t> tokens, int64_t sequences) {
  const int64_t length = std::ssize(tokens) / sequences;
  ensure(length > 0 && length <= free_positions(), "the tokens fit in the cache");
  const bool was_long = std::exchange(is_long_, pass_.context.model.is_long(filled_ + length));
  ensure(filled_ == 0 || is_long_ == was_long, "cached keys have the frequencies of the new ones");
  const int64_t runs = ceil_div(length, std::max<int64_t>(1, most_run_tokens / sequences));
  for (int64_t run = 0; run < runs; ++run) {
    const Range part = even_part(length, runs, run);
    std::vector<int32_t> ids;
    for (int64_t sequence = 0; sequence < sequences; ++sequence) {
      const auto first = tokens.begin() + sequence * length;
      ids.insert(ids.end(), first + part.begin, first + part.end);
    }
    feed_run(ids, sequences);
  }
}

void Decoder::feed_run(std::span<const int32_t> tokens, int64_t sequences) {
  const int64_t length = std::ssize(tokens) / sequences;
  std::vector<int32_t> places(tokens.size());
  std::vector<int32_t> ends(sequences);
  for (int32_t row = 0; row < std::ssize(tokens); ++row) {
    places[row] = static_cast<int32_t>(filled_ + row % length);
    ends[row / length] = row;
  }
  std::vector<Tensor> blocks = cache_.views();
  for (Tensor& block : blocks) block.rows = std::min(block.rows, sequences * capacity_);

  const KvCache cache{blocks, filled_};
  const runtime::Buffer ids = pass_.upload(tokens);
  const runtime::Buffer positions = pass_.upload(places);
  const runtime::Buffer last_rows = pass_.upload(ends);
  const MicroBatch batch{.sequences = sequences,
                         .length = length,
                         .ids = *ids,
                         .positions = *positions,
                         .last_key = *positions,
                         .is_long = is_long_,
                         .kept_rows = *last_rows,
                         .logits = logits_->slice_rows(0, sequences),
                         .cache = &cache};
  pass_.run({&batch, 1});
  filled_ += length;
}

std::vector<float> Decoder::logits() const {
  if (!pass_.engine.has_output_layer()) return {};
  std::vector<float> own(logits_->size());
  pass_.context.stream.download(*logits_, own.data());
  runtime::Group& ranks = pass_.mesh.group(runtime::Axis::tensor);
  if (ranks.size() == 1) return own;

  const std::vector<std::string> shards =
      ranks.gather_bytes({reinterpret_cast<const char*>(own.data()), own.size() * sizeof(float)});
  const int64_t vocab = pass_.context.model.vocab;
  std::vector<float> all(sequences_ * vocab);
  for (int rank = 0; rank < ranks.size(); ++rank) {
    const Range ids = pass_.ids_of(rank);
    const size_t row_bytes = ids.size() * sizeof(float);
    for (int64_t sequence = 0; sequence < sequences_; ++sequence) {
      std::memcpy(&all[sequence * vocab + ids.begin], &shards[rank][sequence * row_bytes],
                  row_bytes);
    }
  }
  return all;
}

}  // namespace triax::model
