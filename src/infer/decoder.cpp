#include "infer/decoder.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "base/error.h"
#include "comm/host.h"
#include "schedule/partition.h"

namespace triax {

int64_t Decoder::measure(const DecoderConfig& config, const Mesh& mesh, const DryRun& dry_run) {
  DryRank rank(dry_run, mesh.layout, mesh.place);
  Decoder decoder(config, rank.mesh, dry_run.device, *rank.stream, Arena::unbounded);
  for (int64_t count = 1; count <= std::min(largest_run, config.capacity); count *= 2) {
    decoder.clear();
    decoder.feed_run(std::vector<int32_t>(count));
  }
  return decoder.arena_.high_water();
}

Decoder::Decoder(const DecoderConfig& config, Mesh& mesh, Device& device, Stream& stream,
                 int64_t reserved_bytes)
    : config_(config),
      mesh_(mesh),
      arena_(device, reserved_bytes),
      context_{.model = config.model,
               .dtype = config.dtype,
               .sequence_parallel = false,
               .recompute = Recompute::none,
               .stream = stream,
               .arena = arena_,
               .tensor_ranks = *mesh.tensor},
      stage_blocks_(partition_layers(static_cast<int>(config.model.layers), mesh.layout.pipeline,
                                     config.model.head_cost(0))),
      engine_(context_, mesh, stage_blocks_) {
  take_weights();
  take_cache();
  const Range own_ids = even_part(config.model.vocab, mesh.layout.tensor, mesh.place.tensor);
  logits_ = arena_.take(DType::fp32, 1, own_ids.size());
}

void Decoder::take_weights() {
  // The two uses of a tied matrix have one name, and so one place.
  std::map<std::string, size_t> place_of;
  std::vector<FlatBuffer::Shape> shapes;
  std::vector<Parameter*> parameters;
  std::vector<const Parameter*> distinct;
  for (Layer* layer : engine_.layers()) {
    for (Parameter* parameter : layer->parameters()) {
      parameters.push_back(parameter);
      if (!place_of.emplace(parameter->spec.name, shapes.size()).second) continue;
      distinct.push_back(parameter);
      shapes.push_back({parameter->rows, parameter->cols});
    }
  }
  weights_ = FlatBuffer(arena_, config_.dtype, shapes);
  for (Parameter* parameter : parameters) {
    parameter->weight = weights_[place_of.at(parameter->spec.name)];
  }
  for (const Parameter* parameter : distinct) {
    std::ranges::move(parameter->pieces({0, parameter->rows}, parameter->weight),
                      std::back_inserter(pieces_));
  }
}

void Decoder::take_cache() {
  const int64_t width = 2 * config_.model.kv_width() / mesh_.layout.tensor;
  std::vector<FlatBuffer::Shape> shapes;
  for (int64_t block = 0; block < config_.model.layers; ++block) {
    const bool is_own = stage_blocks_[mesh_.place.pipeline].contains(block);
    shapes.push_back({is_own ? config_.capacity : 0, width});
  }
  cached_ = FlatBuffer(arena_, config_.dtype, shapes);
  cache_.blocks = cached_.views();
}

void Decoder::load(const Checkpoint& checkpoint) {
  checkpoint.load_together(mesh_.world, pieces_, context_.stream, default_stall_seconds);
}

std::vector<float> Decoder::feed(std::span<const int32_t> tokens) {
  ensure(!tokens.empty() && std::ssize(tokens) <= room(), "the tokens fit in the cache");
  while (!tokens.empty()) {
    const size_t count = std::min<size_t>(std::bit_floor(tokens.size()), largest_run);
    feed_run(tokens.first(count));
    tokens = tokens.subspan(count);
  }
  return gather_logits();
}

void Decoder::feed_run(std::span<const int32_t> tokens) {
  const int64_t count = std::ssize(tokens);
  std::vector<int32_t> inputs(tokens.begin(), tokens.end());
  inputs.resize(2 * count);
  std::iota(inputs.begin() + count, inputs.end(), static_cast<int32_t>(cache_.filled));
  const Buffer ids_and_positions = arena_.take(DType::int32, 2, count);
  context_.stream.upload(inputs.data(), *ids_and_positions);

  const Buffer last_row = arena_.take(DType::int32, 1, 1);
  const auto last = static_cast<int32_t>(count - 1);
  context_.stream.upload(&last, *last_row);
  const Tensor positions = ids_and_positions->slice_rows(1, 1);
  const MicroBatch batch{.sequences = 1,
                         .length = count,
                         .ids = ids_and_positions->slice_rows(0, 1),
                         .positions = positions,
                         .last_key = positions,
                         .kept_rows = *last_row,
                         .logits = *logits_,
                         .cache = &cache_};
  engine_.run(ScheduleKind::forward_only, {&batch, 1}, *this);
  cache_.filled += count;
}

std::vector<float> Decoder::gather_logits() {
  std::vector<double> logits;
  if (engine_.has_output_layer()) {
    std::vector<float> own(logits_->cols);
    context_.stream.download(*logits_, own.data());
    logits = concatenate_over(*mesh_.tensor, {own.begin(), own.end()});
  }
  logits = concatenate_over(*mesh_.pipeline, logits);
  return {logits.begin(), logits.end()};
}

}  // namespace triax
