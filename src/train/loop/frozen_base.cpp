#include "train/loop/frozen_base.h"

#include "model/checkpoint/writer.h"
#include "model/load/adapters.h"
#include "model/load/open_model.h"
#include "runtime/comm/host.h"

namespace triax::train {
namespace {

// Without a checkpoint, any base that is there is of no use, and may be another model's.
void store_base(const RunConfig& config, model::Snapshot snapshot, runtime::Group& world,
                runtime::Stream& stream) {
  const Path folder = model::base_folder(model::checkpoints_folder(config.output));
  runtime::on_first_rank(world, [&] {
    remove_all(model::step_folder(folder, 0));
    return "";
  });
  model::CheckpointWriter(world, {folder, {}, config.parallel.timeout})
      .save(std::move(snapshot), stream);
}

// The name by which PEFT finds the same model, if there is one.
std::string public_name(const RunConfig& config, const model::StoredModel& source, bool continues) {
  if (config.model.block != source.config.block) return {};
  if (continues) return source.adapter->base_name;
  return source.step || source.adapter ? "" : config.from->string();
}

}  // namespace

model::BaseRecord restore_with_base(const Job& job, const ResumePoint& start, Optimizer& optimizer,
                                    runtime::Group& world, runtime::Stream& stream) {
  const RunConfig& config = job.config;
  std::optional<model::StoredModel> source = job.source;
  if (start.checkpoint)
    runtime::together(world, [&] { source = model::open_model(start.checkpoint->folder()); });
  // Adapters of another shape are merged into the base.
  const bool continues = source->adapter && source->adapter->config == config.model.lora;
  const auto together = [&](const model::LoadAlone& load) -> Optimizer::Fill {
    return [&, load](std::span<const TensorSlice> slices) {
      model::load_together(load, world, slices, stream, config.parallel.timeout);
    };
  };
  const model::LoadAlone base = continues ? source->adapter->load_base : source->load_alone;
  together(base)(optimizer.frozen_slices(false));
  if (start.checkpoint) {
    optimizer.restore(together(source->adapter->load));
  } else if (continues) {
    optimizer.start_from(together(source->adapter->load));
  } else {
    optimizer.initialise(config.seed, 1);
  }

  const Path checkpoints = model::checkpoints_folder(config.output);
  if (!start.checkpoint || start.checkpoint->folder().parent_path() != checkpoints) {
    // From the source, since the weights in memory may be rounded.
    store_base(config, {.slices = optimizer.frozen_slices(true), .load = base}, world, stream);
  }
  const Path stored = model::step_folder(model::base_folder(checkpoints), 0);
  return {runtime::on_first_rank(
              world, [&] { return model::base_checksum(model::Checkpoint::open(stored)); }),
          public_name(config, *source, continues)};
}

}  // namespace triax::train
