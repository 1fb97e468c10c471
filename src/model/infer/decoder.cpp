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

Decoder::Decoder(const ForwardPass& pass, int64_t sequences, int64_t capacity, int64_t logit_rows)
    : pass_(pass),
      capacity_(capacity),
      filled_(sequences),
      cache_(take_cache(pass, sequences * capacity)),
      logits_(pass.context.arena.take(DType::fp32, std::max(sequences, logit_rows),
                                      pass.ids_of(pass.mesh.coordinate.tensor).size())) {}

void Decoder::start(std::span<const int32_t> prompt) {
  clear();
  feed({0, 1}, prompt);
  for (int64_t sequence = 1; sequence < std::ssize(filled_); ++sequence) {
    pass_.context.stream.run(
        runtime::Copy{.in = logits_->slice_rows(0, 1), .out = logits_->slice_rows(sequence, 1)});
    copy(0, sequence);
  }
}

void Decoder::copy(int64_t from, int64_t to, int64_t most_tokens) {
  const int64_t rows = filled_[to] = std::min(filled_[from], most_tokens);
  for (const Tensor& block : cache_.views()) {
    if (block.rows == 0) continue;
    pass_.context.stream.run(runtime::Copy{.in = block.slice_rows(from * capacity_, rows),
                                           .out = block.slice_rows(to * capacity_, rows)});
  }
}

void Decoder::feed(Range sequences, std::span<const int32_t> tokens, bool keeps_all_logits) {
  const int64_t length = std::ssize(tokens) / sequences.size();
  const int64_t filled =
      std::ranges::max(std::span(filled_).subspan(sequences.begin, sequences.size()));
  ensure(length > 0 && filled + length <= capacity_, "the tokens fit in the cache");
  const bool was_long = std::exchange(is_long_, pass_.context.model.is_long(filled + length));
  ensure(filled == 0 || is_long_ == was_long, "cached keys have the frequencies of the new ones");
  const int64_t runs = ceil_div(length, std::max<int64_t>(1, most_run_tokens / sequences.size()));
  ensure(!keeps_all_logits || (runs == 1 && std::ssize(tokens) <= logits_->rows), "the logits fit");
  for (int64_t run = 0; run < runs; ++run) {
    const Range part = even_part(length, runs, run);
    std::vector<int32_t> ids;
    for (int64_t sequence = 0; sequence < sequences.size(); ++sequence) {
      const auto first = tokens.begin() + sequence * length;
      ids.insert(ids.end(), first + part.begin, first + part.end);
    }
    feed_run(sequences, ids, keeps_all_logits);
  }
}

void Decoder::feed_run(Range sequences, std::span<const int32_t> tokens, bool keeps_all_logits) {
  const int64_t length = std::ssize(tokens) / sequences.size();
  const std::span<int64_t> filled = std::span(filled_).subspan(sequences.begin, sequences.size());
  std::vector<int32_t> places(tokens.size());
  std::vector<int32_t> kept;
  for (int32_t row = 0; row < std::ssize(tokens); ++row) {
    places[row] = static_cast<int32_t>(filled[row / length] + row % length);
    if (keeps_all_logits || row % length == length - 1) kept.push_back(row);
  }
  std::vector<Tensor> blocks = cache_.views();
  for (Tensor& block : blocks) {
    if (block.rows > 0)
      block = block.slice_rows(sequences.begin * capacity_, sequences.size() * capacity_);
  }

  const KvCache cache{blocks, filled};
  const runtime::Buffer ids = pass_.upload(tokens);
  const runtime::Buffer positions = pass_.upload(places);
  const runtime::Buffer kept_rows = pass_.upload(kept);
  const MicroBatch batch{.sequences = sequences.size(),
                         .length = length,
                         .ids = *ids,
                         .positions = *positions,
                         .last_key = *positions,
                         .is_long = is_long_,
                         .kept_rows = *kept_rows,
                         .logits = logits_->slice_rows(0, std::ssize(kept)),
                         .cache = &cache};
  pass_.run({&batch, 1});
  for (int64_t& count : filled) count += length;
}

std::vector<float> Decoder::logits(Range rows) const {
  if (!pass_.engine.has_output_layer() || rows.empty()) return {};
  std::vector<float> own(rows.size() * logits_->cols);
  pass_.context.stream.download(logits_->slice_rows(rows.begin, rows.size()), own.data());
  runtime::Group& ranks = pass_.mesh.group(runtime::Axis::tensor);
  if (ranks.size() == 1) return own;

  const std::vector<std::string> shards =
      ranks.gather_bytes({reinterpret_cast<const char*>(own.data()), own.size() * sizeof(float)});
  const int64_t vocab = pass_.context.model.vocab;
  std::vector<float> all(rows.size() * vocab);
  for (int rank = 0; rank < ranks.size(); ++rank) {
    const Range ids = pass_.ids_of(rank);
    const size_t row_bytes = ids.size() * sizeof(float);
    for (int64_t row = 0; row < rows.size(); ++row) {
      std::memcpy(&all[row * vocab + ids.begin], &shards[rank][row * row_bytes], row_bytes);
    }
  }
  return all;
}

}  // namespace triax::model
