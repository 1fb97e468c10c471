#include "plan/measure.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "base/progress.h"
#include "base/random.h"
#include "comm/host.h"
#include "device/cost.h"
#include "engine/room.h"
#include "plan/prices.h"

namespace triax {
namespace {

constexpr double seconds_per_figure = 0.4;
constexpr int64_t beyond_caches = 64 << 20;  // bytes

// Times operations on operands of its own.
class Workbench {
 public:
  explicit Workbench(const Measuring& setup)
      : setup_(setup), stream_(setup.device.open_stream(setup.threads)) {}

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
  Tensor values(int64_t rows, int64_t cols) { return values(*setup_.config.precision, rows, cols); }

  Tensor zeros(DType dtype, int64_t rows, int64_t cols) {
    held_bytes_ += rows * cols * size_of(dtype);
    return Tensor::dense(
        memory_.emplace_back(setup_.device.allocate(rows * cols * size_of(dtype))).get(), dtype,
        rows, cols);
  }

  // Of the operations that `make` gives, which is called until their operands outgrow the caches.
  Cost rates(const std::function<std::vector<Operation>()>& make) {
    std::vector<Operation> all;
    Cost total;
    for (int copies = 0; copies < 8 && held_bytes_ < beyond_caches; ++copies) {
      for (const Operation& operation : make()) {
        all.push_back(operation);
        total.flops += cost_of(operation).flops;
        total.bytes += cost_of(operation).bytes;
      }
    }
    const double time = seconds([&] {
      for (const Operation& operation : all) stream_->run(operation);
    });
    memory_.clear();
    held_bytes_ = 0;
    return {.flops = total.flops / time, .bytes = total.bytes / time};
  }

  double all_reduce_seconds(int64_t bytes) {
    const Collective sum{Collective::Kind::all_reduce, {zeros(DType::fp32, 1, bytes / 4)}};
    return seconds([&] { setup_.world.run(sum, *stream_); });
  }

  double launch_seconds() {
    const Tensor tiny = zeros(DType::fp32, 1, 16);
    return seconds([&] { add_to(tiny, tiny, *stream_); });
  }

 private:
  // Of one call on the slowest rank: the median of five rounds.
  double seconds(const std::function<void()>& work) {
    const auto time = [&](int64_t calls) {
      setup_.world.gather_bytes({});
      const Stopwatch clock;
      for (int64_t call = 0; call < calls; ++call) work();
      stream_->synchronize();
      return std::ranges::max(concatenate_over(setup_.world, {clock.seconds()})) / calls;
    };
    time(1);
    std::vector<double> rounds(5);
    const double calls = std::clamp(seconds_per_figure / rounds.size() / time(1), 1.0, 200.0);
    for (double& round : rounds) round = time(static_cast<int64_t>(calls));
    std::ranges::sort(rounds);
    return rounds[rounds.size() / 2];
  }

  const Measuring& setup_;
  std::vector<Memory> memory_;
  int64_t held_bytes_ = 0;
  std::unique_ptr<Stream> stream_;
};

// A linear layer's three products, from `width` columns to twice as many.
std::vector<Operation> layer_products(Workbench& make, int64_t tokens, int64_t width) {
  const Tensor in = make.values(tokens, width);
  const Tensor weight = make.values(2 * width, width);
  const Tensor out = make.zeros(in.dtype, tokens, 2 * width);
  return {Matmul{.a = in, .b = weight, .out = out, .transpose_b = true},
          Matmul{.a = out, .b = weight, .out = make.zeros(in.dtype, tokens, width)},
          Matmul{.a = out,
                 .b = in,
                 .out = make.zeros(DType::fp32, 2 * width, width),
                 .transpose_a = true,
                 .accumulate = true}};
}

std::vector<Operation> both_attention_passes(Workbench& make, const RunConfig& config,
                                             int64_t tokens) {
  const int64_t length = std::min<int64_t>(config.train.sequence_length, 2048);
  const int64_t sequences = ceil_div(tokens, length);
  const int64_t heads = std::min<int64_t>(config.model.heads, 8);
  const int64_t size = std::min<int64_t>(config.model.head_size(), 256);
  const auto matrix = [&] { return make.values(sequences * length, heads * size); };
  const Attention forward{.q = matrix(),
                          .k = matrix(),
                          .v = matrix(),
                          .out = matrix(),
                          .log_sum = make.zeros(DType::fp32, sequences * heads, length),
                          .sequences = sequences,
                          .head_size = size};
  return {forward, AttentionBackward{forward, matrix(), matrix(), matrix(), matrix()}};
}

std::vector<Operation> streaming_operations(Workbench& make, int64_t tokens) {
  const Tensor in = make.values(tokens, 1024);
  const Tensor out = make.values(tokens, 1024);
  const auto state = [&] { return make.zeros(DType::fp32, 1, in.size() / 4); };
  return {Norm{in, make.values(1, 1024), {}, out, make.zeros(DType::fp32, tokens, 2)},
          Activation{in, out}, ActivationBackward{in, out, make.values(tokens, 1024)},
          AdamW{make.values(DType::fp32, 1, in.size() / 4), state(), state(), state()}};
}

// From two all-reduces, by solving collective_seconds.
Link measure_link(Workbench& bench, int ranks) {
  if (ranks == 1) return {1e9, 0};
  constexpr int64_t large = 16 << 20;
  const auto unit_seconds = [&](Link link, double bytes) {
    return collective_seconds(link, Collective::Kind::all_reduce, bytes, ranks);
  };
  const double latency = bench.all_reduce_seconds(1024) / unit_seconds({1, 1}, 0);
  return {unit_seconds({1, 0}, large) / bench.all_reduce_seconds(large), latency};
}

}  // namespace

std::string measure_cluster(const Measuring& setup) {
  const bool on_gpu = setup.device.own_memory().has_value();
  const Pools pools = pools_of(setup.device, setup.world);
  const Room room = tightest_room(setup.world, pools.device, 1);  // its need counts its ranks
  // Ranks beyond those that were timed take turns with them.
  const double crowding = static_cast<double>(setup.ranks) / setup.world.size();
  const int64_t tokens = on_gpu ? 16384 : 2048;

  Workbench bench(setup);
  std::vector<std::pair<double, double>> products;  // size and FLOP/s
  double peak = 0;
  for (int64_t width = 16; width <= (on_gpu ? 4096 : 1024); width *= 4) {
    const int64_t rows = std::min(tokens, 8 * width);
    const double flops = bench.rates([&] { return layer_products(bench, rows, width); }).flops;
    products.emplace_back(product_size(rows, width, 2 * width), flops);
    peak = std::max(peak, flops);
  }
  const double attention =
      bench.rates([&] { return both_attention_passes(bench, setup.config, tokens); }).flops;
  peak = std::max(peak, attention);
  const double streaming = bench.rates([&] { return streaming_operations(bench, tokens); }).bytes;
  const double launch = bench.launch_seconds();
  const Link link = measure_link(bench, setup.world.size());

  std::string points;
  for (const auto& [size, flops] : products) {
    points += fmt::format("  {{ size = {:.0f}, share = {:.3g} }},\n", size, flops / peak);
  }
  return fmt::format(
      R"(# Measured by triax plan, for {ranks} ranks. The peak is the best rate that was seen.
name = "this machine"

[devices]
kind = "{kind}"
per_node = {ranks}
memory = {memory}
memory_gb_per_s = {streaming:.4g}
{dtype}_tflops = {peak:.4g}

[links]
inside_node = {{ gb_per_s = {link:.4g}, microseconds = {latency:.3g} }}
between_nodes = {{ gb_per_s = {link:.4g}, microseconds = {latency:.3g} }}

[efficiency]
products = [
{points}]
attention = {attention:.3g}
memory = 1
links = 1
launch_microseconds = {launch:.3g}

[software]
overlap = {overlap}
)",
      fmt::arg("ranks", setup.ranks), fmt::arg("kind", on_gpu ? "cuda" : "cpu"),
      fmt::arg("memory", static_cast<int64_t>(room.free / room.need / crowding)),
      fmt::arg("streaming", streaming / crowding / 1e9),
      fmt::arg("dtype", name_of(*setup.config.precision)), fmt::arg("peak", peak / crowding / 1e12),
      fmt::arg("link", link.bytes_per_second / crowding / 1e9),
      fmt::arg("latency", link.latency * crowding * 1e6), fmt::arg("points", points),
      fmt::arg("attention", attention / peak), fmt::arg("launch", launch * crowding * 1e6),
      fmt::arg("overlap", on_gpu));
}

}  // namespace triax
