// Times each operation of the CPU back end on the matrices of the three benchmark shapes.
//
//   kernel_benchmark [--threads=N] [--benchmark_filter=small/fp32/...]
//
// One thread is timed by its CPU time, which other programs disturb least; more, by the clock.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/random.h"
#include "runtime/backends/cpu/cpu.h"
#include "runtime/device/cost.h"

namespace triax {
namespace {

using namespace runtime;

struct Shape {
  const char* name;
  int64_t hidden;
  int64_t heads;
  int64_t vocabulary;
  int64_t sequence;
};

constexpr Shape shapes[] = {
    {"small", 384, 6, 8192, 256}, {"long", 512, 8, 8192, 2048}, {"gpt2", 768, 12, 50304, 1024}};
constexpr int64_t tokens = 4096;
constexpr int64_t chunk = 1024;  // tokens whose logits are held at once

// Makes one case's tensors, and keeps them while it runs.
class Inputs {
 public:
  Inputs(Device& device, Stream& stream, DType dtype)
      : device_(device), stream_(stream), dtype_(dtype) {}

  Tensor values(int64_t rows, int64_t cols) { return filled(dtype_, rows, cols); }
  Tensor floats(int64_t rows, int64_t cols) { return filled(DType::fp32, rows, cols); }

  Tensor ids(int64_t count, int64_t limit) {
    const Tensor tensor = zeros(DType::int32, 1, count);
    for (int64_t i = 0; i < count; ++i) tensor.row<int32_t>(0)[i] = random_bits(1, i) % limit;
    return tensor;
  }

  Tensor zeros(DType dtype, int64_t rows, int64_t cols) {
    memory_.push_back(device_.allocate(rows * cols * size_of(dtype)));
    return Tensor::dense(memory_.back().get(), dtype, rows, cols);
  }

  // For an operation whose results another one needs.
  template <typename Op>
  Op after(const Op& op) {
    stream_.run(op);
    return op;
  }

 private:
  Tensor filled(DType dtype, int64_t rows, int64_t cols) {
    const Tensor tensor = zeros(dtype, rows, cols);
    for (int64_t i = 0; i < tensor.size(); ++i) {
      const float value = static_cast<float>(mix32(i + memory_.size())) * 0x1p-31F - 1;
      if (dtype == DType::bf16) {
        tensor.row<Bf16>(0)[i] = to_bf16(value);
      } else {
        tensor.row<float>(0)[i] = value;
      }
    }
    return tensor;
  }

  Device& device_;
  Stream& stream_;
  DType dtype_;
  std::vector<Memory> memory_;
};

using MakeOperation = std::function<Operation(Inputs&)>;
using AddCase = std::function<void(const std::string& name, const MakeOperation&)>;

void add_layer(const AddCase& add, const std::string& layer, int64_t rows, int64_t inputs,
               int64_t outputs) {
  add("matmul/" + layer + "/forward", [=](Inputs& in) {
    if (layer == "output") {
      return Matmul{.a = in.values(rows, inputs),
                    .b = in.values(outputs, inputs),
                    .out = in.floats(rows, outputs),
                    .transpose_b = true};
    }
    return Matmul{in.values(rows, inputs),
                  in.values(outputs, inputs),
                  in.values(rows, outputs),
                  in.values(1, outputs),
                  false,
                  true};
  });
  add("matmul/" + layer + "/input_gradient", [=](Inputs& in) {
    return Matmul{in.values(rows, outputs), in.values(outputs, inputs), in.values(rows, inputs)};
  });
  add("matmul/" + layer + "/weight_gradient", [=](Inputs& in) {
    return Matmul{.a = in.values(rows, outputs),
                  .b = in.values(rows, inputs),
                  .out = in.floats(outputs, inputs),
                  .transpose_a = true,
                  .accumulate = true};
  });
}

Attention make_attention(Inputs& in, const Shape& shape, int64_t sequences, int64_t queries) {
  const int64_t h = shape.hidden;
  const Tensor qkv = in.values(sequences * shape.sequence, 3 * h);
  return {.q = qkv.slice_rows(0, sequences * queries).slice_cols(0, h),
          .k = qkv.slice_cols(h, h),
          .v = qkv.slice_cols(2 * h, h),
          .out = in.values(sequences * queries, h),
          .log_sum = in.floats(sequences * shape.heads, queries),
          .sequences = sequences,
          .head_size = h / shape.heads};
}

void add_products(const AddCase& add, const Shape& shape) {
  const int64_t h = shape.hidden;
  add_layer(add, "qkv", tokens, h, 3 * h);
  add_layer(add, "projection", tokens, h, h);
  add_layer(add, "expand", tokens, h, 4 * h);
  add_layer(add, "contract", tokens, 4 * h, h);
  add_layer(add, "output", chunk, h, shape.vocabulary);
  const int64_t sequences = tokens / shape.sequence;
  add("attention/forward",
      [=](Inputs& in) { return make_attention(in, shape, sequences, shape.sequence); });
  add("attention/backward", [=](Inputs& in) {
    const Attention forward = in.after(make_attention(in, shape, sequences, shape.sequence));
    const Tensor d_qkv = in.values(tokens, 3 * h);
    return AttentionBackward{forward, in.values(tokens, h), d_qkv.slice_cols(0, h),
                             d_qkv.slice_cols(h, h), d_qkv.slice_cols(2 * h, h)};
  });
  add("decode/attention", [=](Inputs& in) { return make_attention(in, shape, 1, 1); });
  for (const int64_t rows : {1, 8, 16, 512}) {
    add(fmt::format("decode/int8_output_{}", rows), [=](Inputs& in) {
      return Matmul{.a = in.zeros(DType::bf16, rows, h),
                    .b = in.zeros(DType::int8, shape.vocabulary, h),
                    .out = in.floats(rows, shape.vocabulary),
                    .transpose_b = true,
                    .b_scales = in.floats(shape.vocabulary, ceil_div(h, scaled_depth))};
    });
    add(fmt::format("decode/output_{}", rows), [=](Inputs& in) {
      return Matmul{.a = in.values(rows, h),
                    .b = in.values(shape.vocabulary, h),
                    .out = in.floats(rows, shape.vocabulary),
                    .transpose_b = true};
    });
  }
}

void add_streaming(const AddCase& add, const Shape& shape) {
  const int64_t h = shape.hidden;
  const int64_t vocabulary = shape.vocabulary;
  const auto norm = [=](Inputs& in) {
    return Norm{in.values(tokens, h), in.values(1, h), in.values(1, h), in.values(tokens, h),
                in.floats(tokens, 2)};
  };
  add("stream/norm", norm);
  add("stream/norm_backward", [=](Inputs& in) {
    const Norm forward = in.after(norm(in));
    return NormBackward{forward.in,           forward.gain,         forward.statistics,
                        in.values(tokens, h), in.values(tokens, h), forward.out,
                        in.floats(1, h),      in.floats(1, h)};
  });
  add("stream/activation",
      [=](Inputs& in) { return Activation{in.values(tokens, 4 * h), in.values(tokens, 4 * h)}; });
  add("stream/activation_backward", [=](Inputs& in) {
    return ActivationBackward{in.values(tokens, 4 * h), in.values(tokens, 4 * h),
                              in.values(tokens, 4 * h)};
  });
  add("stream/add_branch", [=](Inputs& in) {
    return AddBranch{
        in.values(tokens, h), in.values(1, h), in.values(tokens, h), in.values(tokens, h), {0.1F}};
  });
  add("stream/sum_rows",
      [=](Inputs& in) { return SumRows{in.values(tokens, 4 * h), in.floats(1, 4 * h)}; });
  const auto statistics = [=](Inputs& in) {
    return LossStatistics{in.floats(chunk, vocabulary), in.ids(chunk, vocabulary),
                          in.floats(chunk, 3)};
  };
  add("stream/loss_statistics", statistics);
  add("stream/loss", [=](Inputs& in) {
    const LossStatistics first = in.after(statistics(in));
    return Loss{first.logits, first.targets, first.statistics, in.floats(1, chunk),
                in.values(chunk, vocabulary)};
  });
  const int64_t n = vocabulary * h;
  add("stream/sum_of_squares",
      [=](Inputs& in) { return SumOfSquares{in.floats(1, n), in.floats(1, 1)}; });
  add("stream/adamw", [=](Inputs& in) {
    return AdamW{.gradient = in.floats(1, n),
                 .master = in.floats(1, n),
                 .moment1 = in.floats(1, n),
                 .moment2 = in.zeros(DType::fp32, 1, n),
                 .rounded = in.zeros(DType::bf16, 1, n),
                 .lr = 1e-3};
  });
}

void add_llama_and_scoring(const AddCase& add, const Shape& shape) {
  const int64_t h = shape.hidden;
  const int64_t width = 8 * h / 3;
  add("stream/rms_norm", [=](Inputs& in) {
    return Norm{
        in.values(tokens, h), in.values(1, h), {}, in.values(tokens, h), in.floats(tokens, 2)};
  });
  add("stream/swiglu", [=](Inputs& in) {
    return Activation{in.values(tokens, width), in.values(tokens, width), Nonlinearity::silu,
                      in.values(tokens, width)};
  });
  add("stream/swiglu_backward", [=](Inputs& in) {
    return ActivationBackward{
        in.values(tokens, width), in.values(tokens, width), in.values(tokens, width), {},
        Nonlinearity::silu,       in.values(tokens, width), in.values(tokens, width)};
  });
  const std::vector<double> frequencies(h / shape.heads / 2, 0.01);
  add("stream/rotary", [=](Inputs& in) {
    return Rotary{in.values(tokens, 3 * h).slice_cols(0, 2 * h), in.ids(tokens, shape.sequence),
                  frequencies, h / shape.heads};
  });
  add("stream/arg_max", [=](Inputs& in) {
    return ArgMax{in.floats(chunk, shape.vocabulary), in.zeros(DType::int32, 1, chunk)};
  });
}

void measure(benchmark::State& state, Device& device, int threads, DType dtype,
             const MakeOperation& make) {
  const std::unique_ptr<Stream> stream = device.open_stream(threads);
  Inputs inputs(device, *stream, dtype == DType::int8 ? DType::bf16 : dtype);
  Operation operation = inputs.after(make(inputs));
  if (auto* product = std::get_if<Matmul>(&operation)) product->in_int8 = dtype == DType::int8;
  for ([[maybe_unused]] auto iteration : state) stream->run(operation);
  const Cost cost = cost_of(operation);
  constexpr auto per_second = benchmark::Counter::kIsIterationInvariantRate;
  state.counters["FLOP"] = {cost.flops, per_second};
  state.counters["bytes"] = {cost.bytes, per_second};
}

void register_all(Device& device, int threads) {
  for (const Shape& shape : shapes) {
    for (const DType dtype : {DType::fp32, DType::bf16, DType::int8}) {
      const AddCase add = [&](const std::string& name, const MakeOperation& make) {
        const std::string full_name = fmt::format("{}/{}/{}", shape.name, name_of(dtype), name);
        auto* entry = benchmark::RegisterBenchmark(full_name.c_str(), measure, std::ref(device),
                                                   threads, dtype, make);
        entry->Unit(benchmark::kMillisecond);
        if (threads > 1) entry->UseRealTime();
      };
      add_products(add, shape);
      if (dtype == DType::int8) continue;
      add_streaming(add, shape);
      add_llama_and_scoring(add, shape);
    }
  }
}

void run_benchmarks(const std::vector<std::string>& arguments) {
  int threads = 1;
  const std::unique_ptr<Device> device = make_cpu_device();
  for (const std::string& argument : arguments) {
    if (argument.starts_with("--threads=")) {
      threads = std::stoi(argument.substr(argument.find('=') + 1));
    } else {
      throw InputError("unknown argument {}; use --threads=N or --help", argument);
    }
  }
  benchmark::AddCustomContext("instruction set", cpu_instruction_sets().front());
  register_all(*device, threads);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}

}  // namespace
}  // namespace triax

int main(int argc, char** argv) {
  try {
    benchmark::Initialize(&argc, argv);
    triax::run_benchmarks({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kernel_benchmark: %s\n", error.what());
    return 2;
  }
}
