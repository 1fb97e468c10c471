#include "app/cli/model_launch.h"

#include <algorithm>
#include <utility>

#include "app/cli/shared_lookup.h"
#include "base/error.h"
#include "model/load/open_model.h"
#include "runtime/launch/launch.h"

namespace triax::app {
namespace {

constexpr double model_timeout_seconds = 600;
constexpr int64_t most_model_ranks = 1 << 20;
constexpr int64_t most_thread_ranks = 1024;
constexpr int64_t most_model_threads = 1024;

runtime::DeviceChoice device_of_flags(const ModelFlags& flags) {
  const auto found = std::ranges::find(runtime::device_names, flags.device);
  if (found == runtime::device_names.end()) throw InputError("--device must be auto, cpu or cuda");
  return static_cast<runtime::DeviceChoice>(found - runtime::device_names.begin());
}

void check_precision(const std::string& name) {
  if (name == "fp32" || name == "bf16" || name == "int8" || name == "auto") return;
  throw InputError("--precision must be fp32, bf16, int8 or auto");
}

// Collective.
DType precision_of_flags(const ModelFlags& flags, const runtime::RankResources& rank) {
  if (!flags.precision) return rank.device.own_memory() ? DType::bf16 : DType::fp32;
  if (flags.precision == "auto") return model::agree_on_precision(rank.world, rank.device);
  if (flags.precision == "int8") return DType::int8;
  return flags.precision == "bf16" ? DType::bf16 : DType::fp32;
}

runtime::Layout layout_of_flags(const ModelFlags& flags, std::optional<int> processes) {
  for (const auto& [name, degree] : {std::pair("--tensor", flags.tensor),
                                     {"--pipeline", flags.pipeline},
                                     {"--data-parallel", flags.data.value_or(1)}}) {
    if (degree < 1 || degree > most_model_ranks) {
      throw InputError("{} must be at least 1, and at most {}", name, most_model_ranks);
    }
  }
  const int64_t replica = flags.tensor * flags.pipeline;
  const int64_t data =
      flags.is_one_copy
          ? 1
          : flags.data.value_or(std::max<int64_t>(1, processes.value_or(1) / replica));
  if (processes ? *processes != replica * data : replica * data > most_thread_ranks) {
    throw InputError("--tensor {}, --pipeline {} and --data-parallel {} need {} processes, but {}",
                     flags.tensor, flags.pipeline, data, replica * data,
                     processes ? fmt::format("{} were started", *processes)
                               : "none was started by mpirun or srun");
  }
  return {static_cast<int>(flags.tensor), static_cast<int>(flags.pipeline), static_cast<int>(data)};
}

void check_model_splits(const model::ModelConfig& model, const runtime::Layout& layout) {
  if (const auto fault = model::tensor_split_fault(model, layout.tensor)) {
    throw InputError("--tensor: {}", *fault);
  }
  if (layout.pipeline > model.layers) {
    throw InputError("--pipeline must be from 1 to the model's {} layers", model.layers);
  }
}

}  // namespace

std::vector<Argument> with_model_arguments(ModelFlags& flags, std::vector<Argument> arguments) {
  arguments.insert(arguments.begin(),
                   {"model", &flags.model,
                    "A run folder, a checkpoint, a Hugging Face folder or a Hub name", true});
  arguments.insert(arguments.end(),
                   {{"--seed", &flags.seed, "Of all random draws (default: 1234)"},
                    {"--device", &flags.device, "auto (the default), cpu or cuda"},
                    {"--precision", &flags.precision,
                     "fp32, bf16, int8 or auto (default: fp32 on the CPU, bf16 on a GPU)"},
                    {"--threads", &flags.threads, "Threads of each process (default: all cores)"},
                    {"--tensor", &flags.tensor, "Tensor-parallel ranks (default: 1)"},
                    {"--pipeline", &flags.pipeline, "Pipeline stages (default: 1)"},
                    {"--data-parallel", &flags.data,
                     "Copies of the model that share the work (default: 1; under MPI, the ranks "
                     "that are left)"}});
  if (flags.is_one_copy) arguments.pop_back();
  return arguments;
}

int run_model_command(const ModelFlags& flags, const ModelCommand& command) {
  std::optional<model::StoredModel> stored;
  runtime::Layout layout;
  int ranks_in_process = 1;
  const auto prepare = [&](const runtime::Processes& processes) {
    const runtime::DeviceChoice device = device_of_flags(flags);
    if (flags.precision) check_precision(*flags.precision);
    if (flags.threads && (*flags.threads < 1 || *flags.threads > most_model_threads)) {
      throw InputError("--threads is {}; use 1 to {}", *flags.threads, most_model_threads);
    }
    layout = layout_of_flags(flags, processes.count());
    if (!processes.count()) ranks_in_process = layout.ranks();
    if (command.read_inputs) command.read_inputs();
    stored = model::open_model(find_model_together(processes, flags.model, {}, true));
    check_model_splits(stored->config, layout);
    command.prepare(*stored);
    return runtime::ResourceRequest{layout.ranks(), device};
  };
  const auto run_rank = [&](const runtime::RankResources& rank) {
    runtime::Mesh mesh(rank.world, layout);
    const int threads =
        flags.threads ? static_cast<int>(*flags.threads) / ranks_in_process : rank.cores;
    const auto stream = rank.device.open_stream(std::max(threads, 1));
    const DType dtype = precision_of_flags(flags, rank);
    model::LoadedModel loaded({*stored, dtype, mesh, rank.device, *stream, rank.dry_run});
    command.run_rank(loaded, rank.world);
    runtime::print_notes(*stream, rank.world);
  };
  return runtime::launch_ranks({model_timeout_seconds, prepare, run_rank});
}

}  // namespace triax::app
