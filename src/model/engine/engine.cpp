#include "model/engine/engine.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace triax::model {

Engine::Engine(const Context& context, runtime::Mesh& mesh, const std::vector<Range>& stage_blocks)
    : context_(context),
      mesh_(mesh),
      chunks_(static_cast<int>(stage_blocks.size()) / mesh.layout.pipeline) {
  for (int chunk = 0; chunk < chunks_; ++chunk) {
    const int stage = chunk * mesh.layout.pipeline + mesh.coordinate.pipeline;
    stages_.try_emplace(stage, context, stage_blocks[stage]);
    own_blocks_.push_back(stage_blocks[stage]);
  }
}

bool Engine::has_block(int64_t block) const {
  return std::ranges::any_of(own_blocks_, [&](Range blocks) { return blocks.contains(block); });
}

std::vector<Layer*> Engine::layers() const {
  std::vector<Layer*> all;
  for (const auto& [index, stage] : stages_) {
    for (const auto& layer : stage.layers()) all.push_back(layer.get());
  }
  return all;
}

void Engine::run(ScheduleKind kind, std::span<const MicroBatch> batches, ParameterStore& store) {
  const ScheduleShape shape{kind, mesh_.layout.pipeline, chunks_, static_cast<int>(batches.size())};
  for (const Action& action : make_actions(shape, mesh_.coordinate.pipeline)) {
    if (action.kind == Action::Kind::post) {
      post(action, batches);
    } else if (action.kind == Action::Kind::wait) {
      posted_.at(action.group).done.wait();
      posted_.erase(action.group);
    } else {
      if (observer_) observer_(action, false);
      compute(action, batches[action.micro_batch], store);
      if (observer_) observer_(action, true);
    }
  }
  ensure(ports_.empty() && posted_.empty(), "a schedule delivers every message");
}

void Engine::compute(const Action& action, const MicroBatch& batch, ParameterStore& store) {
  using enum Transfer::Kind;
  Stage& stage = stages_.at(action.stage);
  if (action.kind == Action::Kind::forward) {
    runtime::Buffer input = take_received(receive_activation, action);
    leave_to_send(send_activation, action, stage.forward(std::move(input), batch, store));
  } else if (action.kind == Action::Kind::backward_weights) {
    stage.backward_weights(batch, store);
  } else {
    runtime::Buffer d_output = take_received(receive_gradient, action);
    leave_to_send(send_gradient, action,
                  action.kind == Action::Kind::backward
                      ? stage.backward(std::move(d_output), batch, store)
                      : stage.backward_input(std::move(d_output), batch, store));
  }
}

// Where tensor ranks hold the same activations, each sends only a part between stages, which may
// be on different nodes, and the receivers gather the rest over their faster links.
bool Engine::scatters_messages() const {
  return mesh_.layout.tensor > 1 && !context_.splits_tokens();
}

void Engine::post(const Action& action, std::span<const MicroBatch> batches) {
  Posted& posted = posted_[action.group];
  std::vector<runtime::Message> messages;
  for (const Transfer& transfer : action.transfers) {
    const Port port{transfer.kind, transfer.stage, transfer.micro_batch};
    const bool sends = transfer.sends();
    Tensor tensor;
    if (sends) {
      tensor = *posted.sent.emplace_back(std::move(ports_.at(port)));
      ports_.erase(port);
    } else {
      const int64_t rows = context_.own_rows(batches[transfer.micro_batch].tokens()).size();
      tensor = *(ports_[port] = context_.take(rows, context_.model.hidden));
    }
    if (scatters_messages()) tensor = tensor.part(mesh_.coordinate.tensor, mesh_.layout.tensor);
    messages.push_back(
        {sends ? runtime::Message::Direction::send : runtime::Message::Direction::receive,
         transfer.peer, tensor});
  }
  posted.done = mesh_.group(runtime::Axis::pipeline).exchange(std::move(messages), context_.stream);
}

// Empty at the ends of the pipeline, where nothing arrives.
runtime::Buffer Engine::take_received(Transfer::Kind kind, const Action& action) {
  auto entry = ports_.extract({kind, action.stage, action.micro_batch});
  if (!entry) return {};
  if (scatters_messages()) {
    mesh_.group(runtime::Axis::tensor)
        .run({runtime::Collective::Kind::all_gather, {*entry.mapped()}}, context_.stream);
  }
  return std::move(entry.mapped());
}

void Engine::leave_to_send(Transfer::Kind kind, const Action& action, runtime::Buffer buffer) {
  if (buffer) ports_.emplace(Port{kind, action.stage, action.micro_batch}, std::move(buffer));
}

}  // namespace triax::model
