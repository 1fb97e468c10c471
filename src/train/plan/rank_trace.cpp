#include <algorithm>
#include <cstring>
#include <map>

#include "train/loop/worker.h"
#include "train/plan/cluster.h"
#include "train/plan/step_time.h"

namespace triax::train {
namespace {

struct RankClock {
  double computing = 0;
  double now = 0;
  double message_bytes = 0;  // of the latest
  bool has_tiled_attention = false;
};

class ClockedStream final : public runtime::Stream {
 public:
  ClockedStream(const Cluster& cluster, RankClock& clock) : cluster_(cluster), clock_(clock) {}

  void run(const runtime::Operation& operation) override {
    const double seconds = operation_seconds(cluster_, operation);
    clock_.computing += seconds;
    clock_.now += seconds;
    clock_.has_tiled_attention |= is_tiled_attention(cluster_, operation);
  }
  void upload(const void*, const Tensor&) override {}
  void download(const Tensor& in, void* host) override { std::memset(host, 0, in.bytes()); }
  void synchronize() override {}
  bool is_dry() const override { return true; }

 private:
  const Cluster& cluster_;
  RankClock& clock_;
};

// Its collectives run one after another, and the other ranks arrive when this one does.
class ClockedGroup final : public runtime::Group {
 public:
  // Its ranks lie `stride` apart. That is 0 for the pipeline's group.
  ClockedGroup(std::unique_ptr<runtime::Group> traced, const Cluster& cluster, int stride,
               RankClock& clock)
      : traced_(std::move(traced)), cluster_(cluster), stride_(stride), clock_(clock) {}

  int rank() const override { return traced_->rank(); }
  int size() const override { return traced_->size(); }
  std::string node() const override { return traced_->node(); }

  void run(const runtime::Collective& collective, runtime::Stream&) override {
    clock_.now = end_of(collective);
  }

  runtime::Event start(runtime::Collective collective, runtime::Stream&) override {
    const double end = end_of(collective);
    if (!cluster_.overlaps) clock_.now = end;
    return runtime::Event([&clock = clock_, end] { clock.now = std::max(clock.now, end); });
  }

  // Those between stages are left to the replay of the schedule. Unlike a collective's traffic,
  // a rank's messages to other nodes have only its own link.
  runtime::Event exchange(std::vector<runtime::Message> messages, runtime::Stream&) override {
    if (stride_ == 0) {
      clock_.message_bytes = messages.back().tensor.bytes();
      return {};
    }
    std::map<std::pair<bool, runtime::Message::Direction>, double> traffic;
    for (const auto& [direction, peer, tensor] : messages) {
      traffic[{int64_t{peer} * stride_ < cluster_.per_node, direction}] += tensor.bytes();
    }
    double seconds = 0;
    for (const auto& [way, bytes] : traffic) {
      seconds = std::max(seconds, message_seconds(cluster_.link(way.first), bytes));
    }
    clock_.now += seconds;
    return {};
  }

  std::vector<std::string> gather_bytes(std::string_view bytes) override {
    return traced_->gather_bytes(bytes);
  }

  std::unique_ptr<runtime::Group> split(int color, int key, std::string name) override {
    return traced_->split(color, key, name);
  }

 private:
  double end_of(const runtime::Collective& collective) {
    double bytes = 0;
    for (const Tensor& tensor : collective.tensors) bytes += tensor.bytes();
    busy_until_ = std::max(busy_until_, clock_.now) +
                  collective_seconds(link_of_group(cluster_, size(), stride_), collective.kind,
                                     bytes, size());
    return busy_until_;
  }

  std::unique_ptr<runtime::Group> traced_;
  const Cluster& cluster_;
  int stride_;
  RankClock& clock_;
  double busy_until_ = 0;
};

// As if the group's ranks were evenly spaced.
int stride_of(runtime::AxisSet axes, const runtime::Layout& layout) {
  int stride = 1;
  int skipped = 1;
  for (const runtime::Axis axis : runtime::all_axes) {
    if (!axes.has(axis)) {
      skipped *= layout.extent(axis);
    } else if (layout.extent(axis) > 1) {
      stride = skipped;
    }
  }
  return stride;
}

void add_clocks(runtime::Mesh& mesh, const Cluster& cluster, RankClock& clock) {
  const auto wrap = [&](std::unique_ptr<runtime::Group>& group, int stride) {
    if (dynamic_cast<ClockedGroup*>(group.get()) != nullptr) return;  // sets may share a group
    group = std::make_unique<ClockedGroup>(std::move(group), cluster, stride, clock);
  };
  using enum runtime::Axis;
  for (const runtime::AxisSet axes : std::initializer_list<runtime::AxisSet>{
           tensor, context, expert, runtime::replica_axes, runtime::expert_replica_axes,
           runtime::replica_axes.with(tensor), runtime::expert_replica_axes.with(tensor)}) {
    wrap(mesh.owner_of(axes), stride_of(axes, mesh.layout));
  }
  const int stages = mesh.layout.pipeline;
  wrap(mesh.owner_of(pipeline), 0);
  wrap(mesh.ends, std::max(1, mesh.layout.ranks() / stages * (stages - 1)));
}

double& cost_of_pass(const model::Action& pass, int pipeline, RankCosts& costs) {
  model::StageCost& cost = costs.chunks[pass.stage / pipeline];
  if (pass.kind == model::Action::Kind::forward) return cost.forward;
  return pass.kind == model::Action::Kind::backward_weights ? cost.backward_weights
                                                            : cost.backward_input;
}

}  // namespace

double RankCosts::micro_batch() const {
  double sum = 0;
  for (const model::StageCost& cost : chunks) {
    sum += cost.forward + cost.backward_input + cost.backward_weights;
  }
  return sum;
}

// The first micro-batch waits for the weights and the last starts the gradients' reduction. So the
// middle one of three is typical, and the rest of the time is counted once for each step.
RankTrace trace_rank(const RunConfig& config, int pipeline_rank, const Cluster& cluster,
                     const runtime::DryRun& dry_run) {
  constexpr int micro_batches = 3;
  const runtime::Layout& layout = config.parallel.layout;
  RankClock clock;
  runtime::DryRank rank(dry_run, layout, {.pipeline = pipeline_rank});
  add_clocks(rank.mesh, cluster, clock);
  ClockedStream stream(cluster, clock);
  Worker worker(config, rank.mesh, dry_run.device, stream, runtime::Arena::unbounded);

  const RankCosts none{std::vector<model::StageCost>(config.parallel.chunks)};
  RankTrace trace{none, none};
  worker.engine().observe([&](const model::Action& pass, bool has_ended) {
    if (pass.micro_batch != 1) return;
    const double sign = has_ended ? 1 : -1;
    cost_of_pass(pass, layout.pipeline, trace.computing) += sign * clock.computing;
    cost_of_pass(pass, layout.pipeline, trace.elapsed) += sign * clock.now;
  });
  worker.optimizer().update(0, 0, 1);
  worker.compute_gradients(micro_batches * config.train.micro_batch * layout.data, 0, nullptr);
  worker.optimizer().gradient_norm();

  trace.computing.once = clock.computing - micro_batches * trace.computing.micro_batch();
  trace.elapsed.once = clock.now - micro_batches * trace.elapsed.micro_batch();
  trace.message_bytes = clock.message_bytes;
  trace.has_tiled_attention = clock.has_tiled_attention;
  return trace;
}

}  // namespace triax::train
