// A rank's part of a model with its weights, for work that takes no gradients.
#pragma once

#include <cstdint>
#include <span>

#include "model/engine/engine.h"

namespace triax::model {

// The context has no sequence parallelism. Under ZeRO 3, all data ranks must run the same number of
// micro-batches.
struct ForwardPass {
  const Context& context;
  runtime::Mesh& mesh;
  Engine& engine;
  ParameterStore& store;

  void run(std::span<const MicroBatch> batches) const {
    engine.run(ScheduleKind::forward_only, batches, store);
  }

  runtime::Buffer upload(std::span<const int32_t> values) const {
    runtime::Buffer buffer = context.arena.take(DType::int32, 1, std::ssize(values));
    context.stream.upload(values.data(), *buffer);
    return buffer;
  }

  // The part of the vocabulary whose logits a tensor rank computes.
  Range ids_of(int tensor_rank) const {
    return even_part(context.model.vocab, mesh.layout.tensor, tensor_rank);
  }
};

}  // namespace triax::model
