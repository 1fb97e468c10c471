// Times the traffic of a GPT-2 training step, as two thread ranks or as the ranks of a launcher.
// The rate is a rank's tensor bytes over the time of the slowest rank.
#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "base/arithmetic.h"
#include "base/progress.h"
#include "runtime/backends/cpu/cpu.h"
#include "runtime/comm/host.h"
#include "runtime/transports/mpi/mpi.h"
#include "runtime/transports/threads/threads.h"

namespace triax {
namespace {

using namespace runtime;

constexpr int64_t hidden = 768;
constexpr int64_t layers = 12;
constexpr int64_t vocabulary = 50304;
constexpr int64_t tokens = 4096;
constexpr int repeats = 7;
constexpr double timeout_seconds = 120;

// The lengths of the model's tensors, a call for the embeddings and one for each block.
std::vector<std::vector<int64_t>> parameter_lengths() {
  const int64_t square = hidden * hidden;
  std::vector<std::vector<int64_t>> calls(
      layers, {hidden, hidden, 3 * square, 3 * hidden, square, hidden, hidden, hidden, 4 * square,
               4 * hidden, 4 * square, hidden});
  calls.push_back({vocabulary * hidden, 1024 * hidden, hidden, hidden});
  return calls;
}

void report(Group& world, const char* name, int64_t bytes, const std::function<void()>& work) {
  std::vector<double> times;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    world.gather_bytes({});
    const Stopwatch stopwatch;
    work();
    times.push_back(std::ranges::max(concatenate_over(world, {stopwatch.seconds()})));
  }
  std::ranges::sort(times);
  const double median = times[repeats / 2];
  if (world.rank() != 0) return;
  fmt::print("{:<44}{:>9.1f} ms{:>8.2f} GB/s\n", name, median * 1e3, bytes / median / 1e9);
}

void time_gradients(Group& world, Device& device, Stream& stream) {
  std::vector<Memory> memory;
  std::vector<std::vector<Tensor>> calls;
  int64_t bytes = 0;
  for (const std::vector<int64_t>& lengths : parameter_lengths()) {
    std::vector<Tensor>& tensors = calls.emplace_back();
    for (const int64_t length : lengths) {
      const int64_t padded = round_up(length, world.size());
      memory.push_back(device.allocate(padded * size_of(DType::fp32)));
      tensors.push_back(Tensor::dense(memory.back().get(), DType::fp32, 1, padded));
      bytes += tensors.back().bytes();
    }
  }
  report(world, "reduce-scatter of 124M values, started", bytes, [&] {
    std::vector<Event> events;
    events.reserve(calls.size());
    for (const auto& tensors : calls) {
      events.push_back(world.start({Collective::Kind::reduce_scatter, tensors}, stream));
    }
    for (Event& event : events) event.wait();
  });
  report(world, "all-gather of 124M values", bytes, [&] {
    for (const auto& tensors : calls) world.run({Collective::Kind::all_gather, tensors}, stream);
  });
}

void time_activations(Group& world, Device& device, Stream& stream) {
  const Memory memory = device.allocate(2 * tokens * hidden * size_of(DType::fp32));
  const Tensor both = Tensor::dense(memory.get(), DType::fp32, 2 * tokens, hidden);
  const Tensor out = both.part(0, 2);
  const auto all_reduce = [&](int times, const Tensor& tensor) {
    for (int i = 0; i < times; ++i) world.run({Collective::Kind::all_reduce, {tensor}}, stream);
  };
  report(world, "48 all-reduces of 12 MiB", 48 * out.bytes(), [&] { all_reduce(48, out); });
  const Tensor small = out.slice_cols(0, 256);
  report(world, "1,000 all-reduces of 1 KiB", 1000 * small.bytes(),
         [&] { all_reduce(1000, small); });
  if (world.size() == 1) return;
  const std::vector<Message> ring = {
      {Message::Direction::send, (world.rank() + 1) % world.size(), out},
      {Message::Direction::receive, (world.rank() + world.size() - 1) % world.size(),
       both.part(1, 2)}};
  report(world, "16 exchanges of 12 MiB round a ring", 16 * out.bytes(), [&] {
    for (int i = 0; i < 16; ++i) world.exchange(ring, stream).wait();
  });
}

int run_benchmark() {
  const auto device = make_cpu_device();
  const auto body = [&](Group& world) {
    const auto stream = device->open_stream(1);
    time_gradients(world, *device, *stream);
    time_activations(world, *device, *stream);
  };
  if (started_by_launcher()) return run_mpi_rank(*device, timeout_seconds, body);
  run_thread_ranks(2, *device, timeout_seconds, body);
  return 0;
}

}  // namespace
}  // namespace triax

int main() { return triax::run_benchmark(); }
