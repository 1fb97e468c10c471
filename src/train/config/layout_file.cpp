#include "train/config/layout_file.h"

#include <fmt/core.h>

#include <numeric>

#include "base/error.h"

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
  const int64_t replica = int64_t{layout.tensor} * layout.context * layout.pipeline;
  const int data = layout.data;
  if (!processes) {
    const double ranks = static_cast<double>(replica) * data;
    if (ranks <= ParallelConfig::most_ranks) return data;
    table.refuse(fmt::format("the layout has {:.0f} ranks, and the limit is {}", ranks,
                             ParallelConfig::most_ranks));
  }
  if (*processes % replica != 0) {
    table.refuse(fmt::format("{} need a multiple of {} processes, but {} were started",
                             describe_replica(layout), replica, *processes));
  }
  const int left = static_cast<int>(*processes / replica);
  if (table["data"] && data != left) {
    table["data"].refuse_value(
        fmt::format("needs {} processes, but {} were started; use data = {}, or leave it out",
                    replica * data, *processes, left));
  }
  return left;
}

void check_context(const Config& key, const RunConfig& config) {
  const ParallelConfig& parallel = config.parallel;
  const int64_t parts =
      int64_t{parallel.layout.context} * (parallel.sequence_parallel ? parallel.layout.tensor : 1);
  if (config.train.sequence_length % parts == 0) return;
  key.refuse_value(fmt::format("needs a train.sequence_length that divides by {}{}, and it is {}",
                               parts, parallel.sequence_parallel ? " (context x tensor)" : "",
                               config.train.sequence_length));
}

// These would cut a sum over one sequence's tokens, or mix it with another's.
void check_exact_axes(const Config& table, const RunConfig& config) {
  const runtime::Layout& layout = config.parallel.layout;
  for (const auto& [key, degree] :
       {std::pair("context", layout.context), {"expert", layout.expert}}) {
    if (!config.train.exact || degree == 1) continue;
    table[key].refuse_value(
        "changes the order of sums, which train.exact fixes; leave one of them out");
  }
}

}  // namespace

void check_exact_device(const RunConfig& config, bool is_gpu) {
  if (!config.train.exact || !is_gpu) return;
  throw InputError(R"({}: train.exact does not cover GPUs; leave it out, or use device = "cpu")",
                   config.file.string());
}

void check_int8_device(const RunConfig& config, bool multiplies_in_int8) {
  if (config.precision != DType::int8 || multiplies_in_int8) return;
  throw InputError(
      R"({}: precision = "int8" is for processors with AVX-512 VNNI and no AMX; use "auto")",
      config.file.string());
}

std::string describe_replica(const runtime::Layout& layout) {
  return fmt::format("tensor = {}{} and pipeline = {}", layout.tensor,
                     layout.context > 1 ? fmt::format(", context = {}", layout.context) : "",
                     layout.pipeline);
}

void check_expert_degree(const Config& table, const RunConfig& config) {
  const int64_t experts = config.model.block.mlp.experts.count;
  const runtime::Layout& layout = config.parallel.layout;
  if (layout.expert == 1) return;
  if (experts == 0) table["expert"].refuse_value("needs model.experts");
  if (experts % layout.expert != 0) {
    table["expert"].refuse_value(fmt::format("does not divide the model's {} experts", experts));
  }
  if (layout.data % layout.expert != 0) {
    table["expert"].refuse_value(fmt::format(
        "does not divide data = {}; the experts are dealt among data ranks", layout.data));
  }
}

void complete_layout(const Config& table, std::optional<int> processes, RunConfig& config) {
  ParallelConfig& parallel = config.parallel;
  std::optional<int64_t> split_tokens;
  if (parallel.sequence_parallel) split_tokens = config.train.sequence_length;
  if (const auto fault =
          model::tensor_split_fault(config.model, parallel.layout.tensor, split_tokens)) {
    table["tensor"].refuse(*fault);
  }
  check_context(table["context"], config);
  check_exact_axes(table, config);
  check_exact_device(config, config.device == runtime::DeviceChoice::cuda);
  if (parallel.chunks > 1 && parallel.schedule != model::ScheduleKind::interleaved) {
    table["chunks"].refuse_value(R"(needs pipeline_schedule = "interleaved")");
  }
  // One rank has no bubble to shrink, and runs its chunks back to back.
  if (parallel.layout.pipeline == 1) parallel.chunks = 1;
  check_stages(table, config.model.layers, parallel);
  parallel.layout.data = data_degree(table, parallel.layout, processes);
}

}  // namespace triax::train
