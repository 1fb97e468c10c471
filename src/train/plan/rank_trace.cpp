#include <algorithm>
#include <cstring>
#include <optional>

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

 private:
  const Cluster& cluster_;
  RankClock& clock_;
};

// Its collectives run one after another, and the other ranks arrive when this one does.
class ClockedGroup final : public runtime::Group {
 public:
  ClockedGroup(std::unique_ptr<runtime::Group> traced, std::optional<Link> link, bool overlaps,
               RankClock& clock)
      : traced_(std::move(traced)), link_(link), overlaps_(overlaps), clock_(clock) {}

  int rank() const override { return traced_->rank(); }
  int size() const override { return traced_->size(); }
  std::string node() const override { return traced_->node(); }

  void run(const runtime::Collective& collective, runtime::Stream&) override {
    clock_.now = end_of(collective);
  }

  runtime::Event start(runtime::Collective collective, runtime::Stream&) override {
    const double end = end_of(collective);
    if (!overlaps_) clock_.now = end;
    return runtime::Event([&clock = clock_, end] { clock.now = std::max(clock.now, end); });
  }

  // Those between stages, which have no link here, are left to the replay of the schedule.
  runtime::Event exchange(std::vector<runtime::Message> messages, runtime::Stream&) override {
    double bytes[2] = {};  // by direction
    for (const runtime::Message& message : messages) {
      bytes[static_cast<int>(message.direction)] += message.tensor.bytes();
      if (!link_) clock_.message_bytes = message.tensor.bytes();
    }
    if (link_) clock_.now += message_seconds(*link_, std::max(bytes[0], bytes[1]));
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
                  collective_seconds(link_.value(), collective.kind, bytes, size());
    return busy_until_;
  }

  std::unique_ptr<runtime::Group> traced_;
  std::optional<Link> link_;
  bool overlaps_;
  RankClock& clock_;
  double busy_until_ = 0;
};

void add_clocks(runtime::Mesh& mesh, const Cluster& cluster, RankClock& clock) {
  const auto wrap = [&](std::unique_ptr<runtime::Group>& group, std::optional<Link> link) {
    group = std::make_unique<ClockedGroup>(std::move(group), link, cluster.overlaps, clock);
  };
  const auto [tensor, pipeline, data] = mesh.layout;
  wrap(mesh.owner_of(runtime::Axis::tensor), link_of_group(cluster, tensor, 1));
  wrap(mesh.owner_of(runtime::Axis::data), link_of_group(cluster, data, tensor));
  wrap(mesh.owner_of({runtime::Axis::tensor, runtime::Axis::data}),
       link_of_group(cluster, tensor * data, 1));
  wrap(mesh.owner_of(runtime::Axis::pipeline), std::nullopt);
  wrap(mesh.ends, link_between(cluster, 0, (pipeline - 1) * data * tensor));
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
