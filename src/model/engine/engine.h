// One rank's stages of the model, and the executor that runs any schedule over them.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "model/layers/stage.h"
#include "model/schedule/schedule.h"
#include "runtime/comm/mesh.h"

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

}  // namespace triax::model
