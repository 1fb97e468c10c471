#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "base/progress.h"
#include "base/random.h"
#include "runtime/comm/host.h"
#include "runtime/comm/memory_budget.h"
#include "runtime/device/cost.h"
#include "train/plan/cluster.h"
#include "train/plan/plan.h"
#include "train/plan/stored_timings.h"

namespace triax::train {
namespace {

constexpr double least_timing_seconds = 0.03;
constexpr int64_t beyond_caches = 32 << 20;  // bytes

double flops_per_second(const Timing& timing) { return timing.flops / timing.seconds; }

// Times operations on operands of its own, unless an earlier plan has timed them.
class OperationBenchmark {
 public:
  explicit OperationBenchmark(const MeasureSetup& setup)
      : setup_(setup), stream_(setup.device.open_stream(setup.threads)) {
    const std::optional<runtime::MemoryPool> gpu = setup.device.own_memory();
    if (setup.world.rank() == 0) {
      file_ = timings_file(fmt::format("{} {} {} {}", gpu ? gpu->id : "cpu", setup.world.size(),
                                       setup.threads, name_of(*setup.config.precision)));
      timings_ = read_timings(file_);
    }
    rounds_ = runtime::sum_over(setup.world, {timings_.empty() ? 0.0 : 1.0})[0] > 0 ? 3 : 15;
  }

  // Not zeros, on which hardware runs cooler and so faster.
  Tensor values(DType dtype, int64_t rows, int64_t cols) {
    const Tensor tensor = zeros(dtype, rows, cols);
    std::vector<uint32_t> words(ceil_div(tensor.bytes(), 4));
    for (size_t i = 0; i < words.size(); ++i) {
      words[i] = (mix32(i) & 0x807f807fU) | 0x3d003d00U;  // about 0.05, as one value or as two
    }
    stream_->upload(words.data(), tensor);
    return tensor;
  }
  Tensor values(int64_t rows, int64_t cols) { return values(setup_.config.dtype(), rows, cols); }
  bool in_int8() const { return setup_.config.precision == DType::int8; }

  Tensor zeros(DType dtype, int64_t rows, int64_t cols) {
    held_bytes_ += rows * cols * size_of(dtype);
    return Tensor::dense(
        memory_.emplace_back(setup_.device.allocate(rows * cols * size_of(dtype))).get(), dtype,
        rows, cols);
  }

  // `make` is called until the operands of its operations outgrow the caches.
  const Timing& add_operations(const std::string& name,
                               const std::function<std::vector<runtime::Operation>()>& make) {
    Timing& timing = timings_[name];
    if (is_known(timing)) return timing;
    std::vector<runtime::Operation> all;
    held_bytes_ = 0;
    for (int copies = 0; copies < 8 && held_bytes_ < beyond_caches; ++copies) {
      for (const runtime::Operation& operation : make()) {
        all.push_back(operation);
        timing.flops += runtime::cost_of(operation).flops;
        timing.bytes += runtime::cost_of(operation).bytes;
      }
    }
    jobs_.push_back({timing, [this, all] {
                       for (const runtime::Operation& operation : all) stream_->run(operation);
                     }});
    return timing;
  }

  const Timing& add_all_reduce(int64_t bytes) {
    Timing& timing = timings_[fmt::format("all_reduce_{}", bytes)];
    if (is_known(timing)) return timing;
    const runtime::Collective sum{runtime::Collective::Kind::all_reduce,
                                  {zeros(DType::fp32, 1, bytes / 4)}};
    jobs_.push_back({timing, [this, sum] { setup_.world.run(sum, *stream_); }});
    return timing;
  }

  const Timing& add_tiny_operation() {
    Timing& timing = timings_["launch"];
    if (is_known(timing)) return timing;
    const Tensor tiny = zeros(DType::fp32, 1, 16);
    jobs_.push_back({timing, [this, tiny] { runtime::add_to(tiny, tiny, *stream_); }});
    return timing;
  }

  // The timings are interleaved and each keeps its median, so a brief slowdown spoils none.
  void time_all() {
    if (setup_.world.rank() == 0) {
      note(
          jobs_.size() == timings_.size()
              ? "measuring this machine; --cluster plans for another"
              : fmt::format("using this machine's timings in {}; delete that file to measure again",
                            file_.string()));
    }
    std::vector<int64_t> calls;
    for (const Job& job : jobs_) {
      time(job, 1);
      calls.push_back(
          static_cast<int64_t>(std::clamp(least_timing_seconds / time(job, 1), 1.0, 200.0)));
    }
    std::vector<std::vector<double>> times(jobs_.size());
    for (int round = 0; round < rounds_; ++round) {
      for (size_t i = 0; i < jobs_.size(); ++i) times[i].push_back(time(jobs_[i], calls[i]));
    }
    for (size_t i = 0; i < jobs_.size(); ++i) {
      std::ranges::sort(times[i]);
      jobs_[i].timing.seconds = times[i][rounds_ / 2];
    }
    if (setup_.world.rank() == 0 && !jobs_.empty()) store_timings(file_, timings_);
  }

 private:
  struct Job {
    Timing& timing;
    std::function<void()> work;
  };

  // Collective. Only the first rank has the stored timings.
  bool is_known(const Timing& timing) const {
    return runtime::sum_over(setup_.world, {timing.seconds})[0] > 0;
  }

  double time(const Job& job, int64_t calls) {
    setup_.world.gather_bytes({});
    const Stopwatch clock;
    for (int64_t call = 0; call < calls; ++call) job.work();
    stream_->synchronize();
    return std::ranges::max(runtime::concatenate_over(setup_.world, {clock.seconds()})) / calls;
  }

  const MeasureSetup& setup_;
  std::vector<runtime::Memory> memory_;
  int64_t held_bytes_ = 0;
  Path file_;
  Timings timings_;
  int rounds_ = 0;  // few if only this model's attention is left to time
  std::vector<Job> jobs_;
  std::unique_ptr<runtime::Stream> stream_;
};

// A linear layer's three products, from `width` columns to twice as many.
std::vector<runtime::Operation> layer_products(OperationBenchmark& make, int64_t tokens,
                                               int64_t width) {
  const Tensor in = make.values(tokens, width);
  const Tensor weight = make.values(2 * width, width);
  const Tensor out = make.zeros(in.dtype, tokens, 2 * width);
  const Tensor d_in = make.zeros(in.dtype, tokens, width);
  const Tensor d_weight = make.zeros(DType::fp32, 2 * width, width);
  const auto product = [&](runtime::Matmul op) {
    op.in_int8 = make.in_int8();
    return op;
  };
  return {product({.a = in, .b = weight, .out = out, .transpose_b = true}),
          product({.a = out, .b = weight, .out = d_in}),
          product({.a = out, .b = in, .out = d_weight, .transpose_a = true, .accumulate = true})};
}

struct AttentionShape {
  explicit AttentionShape(const RunConfig& config)
      : length(std::min<int64_t>(config.train.sequence_length, 2048)),
        heads(std::min<int64_t>(config.model.block.attention.heads, 8)),
        size(std::min<int64_t>(config.model.head_size(), 256)) {}

  int64_t length;
  int64_t heads;
  int64_t size;
};

std::vector<runtime::Operation> both_attention_passes(OperationBenchmark& make,
                                                      const AttentionShape& shape, int64_t tokens,
                                                      bool masks_documents) {
  const int64_t length = shape.length;
  const int64_t sequences = ceil_div(tokens, length);
  const int64_t heads = shape.heads;
  const int64_t size = shape.size;
  const auto matrix = [&] { return make.values(sequences * length, heads * size); };
  const runtime::Attention forward{
      .q = matrix(),
      .k = matrix(),
      .v = matrix(),
      .out = matrix(),
      .log_sum = make.zeros(DType::fp32, sequences * heads, length),
      .first_key = masks_documents ? make.zeros(DType::int32, 1, sequences * length) : Tensor(),
      .sequences = sequences,
      .head_size = size};
  return {forward, runtime::AttentionBackward{forward, matrix(), matrix(), matrix(), matrix()}};
}

std::vector<runtime::Operation> streaming_operations(OperationBenchmark& make, int64_t tokens) {
  const Tensor in = make.values(tokens, 1024);
  const Tensor out = make.values(tokens, 1024);
  const auto state = [&] { return make.zeros(DType::fp32, 1, in.size() / 4); };
  return {runtime::Norm{in, make.values(1, 1024), {}, out, make.zeros(DType::fp32, tokens, 2)},
          runtime::Activation{in, out},
          runtime::ActivationBackward{in, out, make.values(tokens, 1024)},
          runtime::AdamW{make.values(DType::fp32, 1, in.size() / 4), state(), state(), state()}};
}

// What one rank achieves. Only the first learns it.
struct Rates {
  std::map<double, double> products;  // FLOP/s by size
  double attention = 0;               // FLOP/s
  double tiled_attention = 0;         // FLOP/s
  double streaming = 0;               // bytes a second
  double launch = 0;                  // seconds
  Link link{1e9, 0};
};

Rates measure_rates(const MeasureSetup& setup, bool on_gpu) {
  constexpr int64_t large_message = 16 << 20;
  const int64_t tokens = on_gpu ? 16384 : 2048;
  OperationBenchmark bench(setup);
  std::map<double, const Timing*> products;
  for (int64_t width = 16; width <= (on_gpu ? 4096 : 1024); width *= 4) {
    const int64_t rows = std::min(tokens, 8 * width);
    products[product_size(rows, width, 2 * width)] = &bench.add_operations(
        fmt::format("products_{}", width), [&] { return layer_products(bench, rows, width); });
  }
  const AttentionShape shape(setup.config);
  const auto add_attention = [&](bool masks) -> const Timing& {
    return bench.add_operations(fmt::format("attention_{}_{}_{}{}", shape.length, shape.heads,
                                            shape.size, masks ? "_masked" : ""),
                                [&] { return both_attention_passes(bench, shape, tokens, masks); });
  };
  const Timing& attention = add_attention(false);
  const Timing& tiled = on_gpu ? add_attention(true) : attention;
  const Timing& streaming =
      bench.add_operations("streaming", [&] { return streaming_operations(bench, tokens); });
  const Timing& tiny = bench.add_tiny_operation();
  const Timing& small_sum = bench.add_all_reduce(1024);
  const Timing& large_sum = bench.add_all_reduce(large_message);
  bench.time_all();
  if (setup.world.rank() != 0) return {};

  Rates rates{.attention = flops_per_second(attention),
              .tiled_attention = flops_per_second(tiled),
              .streaming = streaming.bytes / streaming.seconds,
              .launch = tiny.seconds};
  for (const auto& [size, timing] : products) rates.products[size] = flops_per_second(*timing);
  if (setup.world.size() == 1) return rates;
  // The link is what makes collective_seconds give these times.
  const auto predicted = [&](Link link, double bytes) {
    return collective_seconds(link, runtime::Collective::Kind::all_reduce, bytes,
                              setup.world.size());
  };
  rates.link = {predicted({1, 0}, large_message) / large_sum.seconds,
                small_sum.seconds / predicted({1, 1}, 0)};
  return rates;
}

double significant(double value, int digits) {
  return std::stod(fmt::format("{:.{}g}", value, digits));
}

}  // namespace

std::string measure_cluster(const MeasureSetup& setup) {
  const bool on_gpu = setup.device.own_memory().has_value();
  const runtime::Pools pools = runtime::pools_of(setup.device, setup.world);
  const runtime::MemoryBudget budget =
      runtime::tightest_budget(setup.world, pools.device, 1);  // its need counts its ranks
  // Ranks beyond those that were timed take turns with them.
  const double oversubscription = static_cast<double>(setup.ranks) / setup.world.size();
  const auto [products, attention, tiled, streaming, launch, link] = measure_rates(setup, on_gpu);
  if (setup.world.rank() != 0) return {};

  double peak = attention;
  for (const auto& [size, flops] : products) peak = std::max(peak, flops);
  const Cluster::NominalLink nominal{significant(link.bytes_per_second / oversubscription / 1e9, 4),
                                     significant(link.latency * oversubscription * 1e6, 3)};
  Cluster file{.name = measured_cluster_name,
               .has_gpus = on_gpu,
               .per_node = setup.ranks,
               .memory = static_cast<int64_t>(budget.free / oversubscription / budget.need),
               .memory_gb_per_s = significant(streaming / oversubscription / 1e9, 4),
               .inside_node = nominal,
               .between_nodes = nominal,
               .attention_share = significant(attention / peak, 3),
               .memory_share = 1,
               .link_share = 1,
               .launch_microseconds = significant(launch * oversubscription * 1e6, 3),
               .time_range = {1, 1},
               .fused_documents = setup.device.tuning().fuses_documents,
               .overlaps = on_gpu};
  if (on_gpu) file.tiled_attention_tflops = significant(tiled / oversubscription / 1e12, 4);
  auto& tflops = setup.config.dtype() == DType::bf16 ? file.bf16_tflops : file.fp32_tflops;
  tflops = significant(peak / oversubscription / 1e12, 4);
  for (const auto& [size, flops] : products) {
    file.products.push_back({std::round(size), significant(flops / peak, 3)});
  }
  return fmt::format(
      "# Measured by triax plan, for {} ranks. The peak is the best rate that was seen.\n{}",
      setup.ranks, cluster_toml(file));
}

}  // namespace triax::train
