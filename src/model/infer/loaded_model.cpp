#include "model/infer/loaded_model.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"
#include "base/format.h"
#include "model/checkpoint/disk_job.h"
#include "model/infer/generate.h"
#include "model/schedule/schedule.h"
#include "runtime/comm/host.h"
#include "runtime/comm/memory_budget.h"

namespace triax::model {
namespace {

// Collective. Throws InputError unless each rank's device has `bytes` free.
void require_memory(const LoadedModel::Setup& setup, int64_t bytes, std::string_view purpose,
                    std::string_view advice) {
  runtime::Group& world = setup.mesh.world;
  const runtime::MemoryBudget budget =
      runtime::tightest_budget(world, runtime::pools_of(setup.device, world).device,
                               bytes + setup.device.tuning().least_scratch);
  if (budget.suffices()) return;
  throw InputError("{} {} of memory on {}, which has {} free; try {}", purpose,
                   format_bytes(budget.need), budget.name, format_bytes(budget.free), advice);
}

}  // namespace

// The rank's layers and their working memory. The weights lie elsewhere, and never move.
class LoadedModel::Runner final : private ParameterStore {
 public:
  Runner(const Setup& setup, runtime::Mesh& mesh, runtime::Device& device, runtime::Stream& stream,
         int64_t working_bytes)
      : mesh_(mesh),
        arena_(device, working_bytes),
        context_{.model = setup.stored.config,
                 .dtype = values_of(setup.precision),
                 .sequence_parallel = false,
                 .recompute = Recompute::none,
                 .stream = stream,
                 .arena = arena_,
                 .tensor_ranks = mesh.group(runtime::Axis::tensor),
                 .context_ranks = mesh.group(runtime::Axis::context),
                 .expert_ranks = mesh.group(runtime::Axis::expert),
                 .tuning = device.tuning()},
        engine_(context_, mesh,
                partition_layers(static_cast<int>(context_.model.layers), mesh.layout.pipeline,
                                 context_.model.head_cost(0))) {}

  std::vector<Parameter*> parameters() const {
    std::vector<Parameter*> all;
    for (Layer* layer : engine_.layers()) {
      std::ranges::copy(layer->parameters(), std::back_inserter(all));
    }
    return all;
  }

  ForwardPass pass_over(const InferenceWeights& weights) {
    for (Parameter* parameter : parameters()) weights.lend_to(*parameter);
    return {context_, mesh_, engine_, *this};
  }

  runtime::Arena& arena() { return arena_; }

 private:
  void open_weights(const Layer& /*layer*/, const Layer* /*next*/) override {}
  void close_weights(const Layer& /*layer*/) override {}
  void open_gradients(const Layer& /*layer*/) override {}
  void close_gradients(const Layer& /*layer*/, const MicroBatch& /*batch*/) override {}

  runtime::Mesh& mesh_;
  runtime::Arena arena_;
  Context context_;
  Engine engine_;
};

// A runner that only measures.
struct LoadedModel::DryRunModel {
  explicit DryRunModel(const Setup& setup)
      : rank(setup.dry_run, setup.mesh.layout, setup.mesh.coordinate),
        runner(setup, rank.mesh, setup.dry_run.device, *rank.stream, runtime::Arena::unbounded) {}

  runtime::DryRank rank;
  Runner runner;
};

LoadedModel::LoadedModel(const Setup& setup) : setup_(setup) { load_weights(); }

LoadedModel::~LoadedModel() = default;

void LoadedModel::load_weights() {
  runtime::together(setup_.mesh.world, [&] {
    check_head_size(setup_.stored.config, setup_.device.tuning());
    if (setup_.precision != DType::int8 || setup_.device.takes_int8()) return;
    throw InputError("--precision int8 runs only on a CPU with vector instructions; use bf16");
  });
  DryRunModel dry_model(setup_);
  Runner& dry = dry_model.runner;
  const InferenceWeights measured(dry.parameters(), setup_.precision, dry.arena());
  require_memory(setup_, dry.arena().high_water(), "the model's weights need",
                 "--precision bf16 or int8, or more nodes with --pipeline");
  weight_memory_.emplace(setup_.device, dry.arena().high_water());
  weights_.emplace(dry.parameters(), setup_.precision, *weight_memory_);
  weights_->load(setup_.stored, setup_.mesh.world, setup_.stream);
}

ForwardPass LoadedModel::prepare(const std::function<void(const ForwardPass&)>& work,
                                 std::string_view remedy) {
  // Moved out, so that the high-water mark of a refused call is discarded with it.
  auto dry_model = dry_model_ ? std::move(dry_model_) : std::make_unique<DryRunModel>(setup_);
  Runner& dry = dry_model->runner;
  work(dry.pass_over(*weights_));
  const int64_t bytes = dry.arena().high_water();
  require_memory(
      setup_, std::max<int64_t>(0, bytes - working_bytes_),
      "the activations and the cache need another",
      fmt::format("{}, --precision bf16, or more nodes with --tensor or --pipeline", remedy));
  if (!runner_ || bytes > working_bytes_) {
    runner_.reset();
    runner_ = std::make_unique<Runner>(setup_, setup_.mesh, setup_.device, setup_.stream, bytes);
    working_bytes_ = bytes;
  }
  dry_model_ = std::move(dry_model);
  return runner_->pass_over(*weights_);
}

std::vector<Score> LoadedModel::score(std::span<const ScoreRequest> requests,
                                      const ShowProgress& show) {
  const Scorer scorer(requests, setup_.pack_tokens, setup_.stored.config);
  return scorer.run(prepare([&](const ForwardPass& pass) { scorer.dry_run(pass); }), show);
}

std::vector<Continuation> LoadedModel::generate(std::span<const int32_t> prompt,
                                                const GenerateOptions& options,
                                                const ShowText& show) {
  const Generation job{setup_.stored.tokenizer, setup_.stored.special.stops, prompt, options};
  return job.run(prepare([&](const ForwardPass& pass) { job.dry_run(pass); }), show);
}

}  // namespace triax::model
