#include "train/config/layout_file.h"

#include <fmt/core.h>

#include <numeric>

namespace triax::train {
namespace {

void check_stages(const Config& table, int64_t layers, const ParallelConfig& parallel) {
  const int pipeline = parallel.layout.pipeline;
  const int64_t stages = int64_t{pipeline} * parallel.chunks;
  if (pipeline > layers) {
    table["pipeline"].refuse_value(
        fmt::format("is more than the model's {0} layers; use pipeline = {0} or less", layers));
  }
  if (stages > layers) {
    table["chunks"].refuse(fmt::format(
        "pipeline = {} with chunks = {} makes {} stages, but the model has {} layers; use {}",
        pipeline, parallel.chunks, stages, layers,
        layers / pipeline > 1 ? fmt::format("chunks = {}", layers / pipeline)
                              : R"(pipeline_schedule = "1f1b" without chunks)"));
  }
  const std::vector<int64_t>& counts = parallel.stage_layers;
  if (counts.empty()) return;
  if (std::ssize(counts) != stages || std::reduce(counts.begin(), counts.end()) != layers) {
    table["stage_layers"].refuse(fmt::format(
        "stage_layers needs {} numbers, one for each stage, that add up to {}", stages, layers));
  }
}

int data_degree(const Config& table, const runtime::Layout& layout, std::optional<int> processes) {
  const int64_t replica = int64_t{layout.tensor} * layout.pipeline;
  const int data = layout.data;
  if (!processes) {
    if (replica * data <= ParallelConfig::most_ranks) return data;
    table.refuse(fmt::format("the layout has {} ranks, and the limit is {}", replica * data,
                             ParallelConfig::most_ranks));
  }
  if (*processes % replica != 0) {
    table.refuse(fmt::format(
        "tensor = {} and pipeline = {} need a multiple of {} processes, but {} were started",
        layout.tensor, layout.pipeline, replica, *processes));
  }
  const int left = static_cast<int>(*processes / replica);
  if (table["data"] && data != left) {
    table["data"].refuse_value(
        fmt::format("needs {} processes, but {} were started; use data = {}, or leave it out",
                    replica * data, *processes, left));
  }
  return left;
}

}  // namespace

void complete_layout(const Config& table, std::optional<int> processes, RunConfig& config) {
  ParallelConfig& parallel = config.parallel;
  std::optional<int64_t> split_tokens;
  if (parallel.sequence_parallel) split_tokens = config.train.sequence_length;
  if (const auto fault =
          model::tensor_split_fault(config.model, parallel.layout.tensor, split_tokens)) {
    table["tensor"].refuse(*fault);
  }
  if (parallel.chunks > 1 && parallel.schedule != model::ScheduleKind::interleaved) {
    table["chunks"].refuse_value(R"(needs pipeline_schedule = "interleaved")");
  }
  // One rank has no bubble to shrink, and runs its chunks back to back.
  if (parallel.layout.pipeline == 1) parallel.chunks = 1;
  check_stages(table, config.model.layers, parallel);
  parallel.layout.data = data_degree(table, parallel.layout, processes);
}

}  // namespace triax::train
