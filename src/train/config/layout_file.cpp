#include "train/config/layout_file.h"

#include <fmt/core.h>

#include <numeric>

namespace triax::train {
namespace {

constexpr int most_ranks = 1 << 20;

int read_degree(const Config& value, int most = most_ranks) {
  return value ? static_cast<int>(value.integer(1, most)) : 1;
}

void read_chunks(const Config& table, ParallelConfig& parallel) {
  const Config chunks = table["chunks"];
  if (parallel.schedule != model::ScheduleKind::interleaved) {
    if (read_degree(chunks) > 1) chunks.refuse_value(R"(needs pipeline_schedule = "interleaved")");
    return;
  }
  // One rank has no bubble to shrink, and runs its chunks back to back.
  const int count = chunks ? read_degree(chunks, 1024) : 2;
  parallel.chunks = parallel.layout.pipeline > 1 ? count : 1;
}

void read_stages(const Config& table, int64_t layers, ParallelConfig& parallel) {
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
  const Config given = table["stage_layers"];
  if (!given) return;
  std::vector<int64_t>& counts = parallel.stage_layers;
  for (const Config& count : given.list()) counts.push_back(count.integer(1, layers));
  if (std::ssize(counts) != stages || std::reduce(counts.begin(), counts.end()) != layers) {
    given.refuse(fmt::format("stage_layers needs {} numbers, one for each stage, that add up to {}",
                             stages, layers));
  }
}

int read_data_degree(const Config& table, const runtime::Layout& layout,
                     std::optional<int> processes) {
  const int64_t replica = int64_t{layout.tensor} * layout.pipeline;
  const int data = read_degree(table["data"]);
  if (!processes) {
    if (replica * data <= most_ranks) return data;
    table.refuse(
        fmt::format("the layout has {} ranks, and the limit is {}", replica * data, most_ranks));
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

ParallelConfig read_parallel(const Config& file, const RunConfig& config,
                             std::optional<int> processes) {
  const Config table = file["parallel"];
  ParallelConfig parallel;
  parallel.layout.tensor = read_degree(table["tensor"]);
  parallel.layout.pipeline = read_degree(table["pipeline"]);
  if (const Config name = table["pipeline_schedule"]) {
    parallel.schedule = model::ScheduleKind(name.choice(schedule_names));
  }
  if (const Config on = table["sequence_parallel"]) parallel.sequence_parallel = on.boolean();
  if (const Config stage = table["zero"]) parallel.zero = static_cast<int>(stage.integer(0, 3));
  if (const Config name = table["recompute"]) {
    parallel.recompute = model::Recompute(name.choice(recompute_names));
  }
  if (const Config on = table["overlap"]) parallel.overlap = on.boolean();
  if (const Config threads = table["threads"]) parallel.threads = read_degree(threads, 4096);
  if (const Config timeout = table["timeout"]) parallel.timeout = timeout.seconds();

  std::optional<int64_t> split_tokens;
  if (parallel.sequence_parallel) split_tokens = config.train.sequence_length;
  if (const auto fault =
          model::tensor_split_fault(config.model, parallel.layout.tensor, split_tokens)) {
    table["tensor"].refuse(*fault);
  }
  read_chunks(table, parallel);
  read_stages(table, config.model.layers, parallel);
  parallel.layout.data = read_data_degree(table, parallel.layout, processes);
  return parallel;
}

}  // namespace triax::train
