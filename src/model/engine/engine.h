// One rank's stages of the model, and the executor that runs any schedule over them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "model/layers/stage.h"
#include "model/schedule/schedule.h"
#include "runtime/comm/host.h"
#include "runtime/comm/mesh.h"
#include "runtime/device/device.h"

namespace triax::model {

class Engine {
 public:
  // `stage_blocks` has the blocks of every rank's stages, in the model's order.
  Engine(const Context& context, runtime::Mesh& mesh, const std::vector<Range>& stage_blocks);

  // This rank's, in the model's order.
  std::vector<Layer*> layers() const;

  bool has_block(int64_t block) const;
  bool has_input_layer() const { return mesh_.coordinate.pipeline == 0; }
  bool has_output_layer() const { return mesh_.coordinate.pipeline == mesh_.layout.pipeline - 1; }

  // Called before and after each pass; may be empty.
  using Observer = std::function<void(const Action& pass, bool has_ended)>;
  void observe(Observer observer) { observer_ = std::move(observer); }

  // Passes the micro-batches through the whole pipeline. Collective.
  void run(ScheduleKind kind, std::span<const MicroBatch> batches, ParameterStore& store);

 private:
  // A stage's input or output, or the gradient of either, named by the transfer that moves it.
  using Port = std::tuple<Transfer::Kind, int, int>;  // with the stage and the micro-batch
  struct Posted {
    std::vector<runtime::Buffer> sent;
    runtime::Event done;
  };

  void compute(const Action& action, const MicroBatch& batch, ParameterStore& store);
  void post(const Action& action, std::span<const MicroBatch> batches);
  runtime::Buffer take_received(Transfer::Kind kind, const Action& action);
  void leave_to_send(Transfer::Kind kind, const Action& action, runtime::Buffer buffer);
  bool scatters_messages() const;

  const Context& context_;
  runtime::Mesh& mesh_;
  int chunks_;
  Observer observer_;
  std::map<int, Stage> stages_;
  std::vector<Range> own_blocks_;
  std::map<Port, runtime::Buffer> ports_;
  std::map<int, Posted> posted_;  // by group
};

// A rank's part of a model with its weights, for work that takes no gradients.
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

// Collective. What precision = "auto" means: bf16 if it is the faster type on every rank's device.
inline DType agree_on_precision(runtime::Group& world, const runtime::Device& device) {
  const double in_favour = runtime::sum_over(world, {device.prefers_bf16() ? 1.0 : 0.0})[0];
  return in_favour == world.size() ? DType::bf16 : DType::fp32;
}

}  // namespace triax::model
