// The cuDNN plug-in: fused attention and its deterministic gradient, with a plan for each shape.
#include <cudnn_frontend.h>

#include <cmath>
#include <map>

#include "base/error.h"
#include "runtime/backends/cuda/runtime.h"
#include "runtime/plugins/interfaces.h"

namespace triax::runtime::cuda {
namespace {

namespace frontend = cudnn_frontend;
using frontend::graph::Graph;
using frontend::graph::Tensor_attributes;

// An operand's id in a graph is its index in these lists, plus one.
enum Operand { q, k, v, out, log_sum, d_out, d_q, d_k, d_v };

std::vector<Tensor> operands_of(const Attention& op) {
  return {op.q, op.k, op.v, op.out, op.log_sum};
}

std::vector<Tensor> operands_of(const AttentionBackward& op) {
  std::vector<Tensor> all = operands_of(op.forward);
  all.insert(all.end(), {op.d_out, op.d_q, op.d_k, op.d_v});
  return all;
}

// Either pass, as cuDNN needs it.
struct Call {
  explicit Call(const Attention& op) : forward(op), operands(operands_of(op)) {}
  explicit Call(const AttentionBackward& op) : forward(op.forward), operands(operands_of(op)) {}

  // All that a plan depends on.
  std::vector<int64_t> key() const {
    std::vector<int64_t> values = {forward.sequences, forward.head_size};
    for (const Tensor& operand : operands) {
      values.insert(values.end(), {operand.rows, operand.cols, operand.stride});
    }
    return values;
  }

  // The dimensions are sequences, heads, positions and columns, wherever they lie in memory.
  Tensor_attributes& describe(Operand operand, Tensor_attributes& attributes) const {
    const Tensor& matrix = operands[operand];
    const int64_t length = forward.queries();
    attributes.set_uid(operand + 1);
    if (operand == log_sum) {
      return attributes.set_data_type(frontend::DataType_t::FLOAT)
          .set_dim({forward.sequences, forward.heads(), length, 1})
          .set_stride({forward.heads() * length, length, 1, 1});
    }
    const int64_t size = forward.head_size;
    return attributes.set_dim({forward.sequences, matrix.cols / size, length, size})
        .set_stride({length * matrix.stride, size, matrix.stride, 1});
  }

  void build(Graph& graph) const {
    graph.set_io_data_type(frontend::DataType_t::BFLOAT16)
        .set_intermediate_data_type(frontend::DataType_t::FLOAT)
        .set_compute_data_type(frontend::DataType_t::FLOAT);
    const auto input = [&](Operand operand) {
      Tensor_attributes attributes;
      return graph.tensor(describe(operand, attributes));
    };
    const auto output = [&](Operand operand, const std::shared_ptr<Tensor_attributes>& result) {
      describe(operand, result->set_output(true));
    };
    const auto scale = static_cast<float>(1 / std::sqrt(forward.head_size));
    if (operands.size() <= d_out) {
      frontend::graph::SDPA_attributes options;
      options.set_generate_stats(true).set_attn_scale(scale).set_causal_mask(true);
      const auto results = graph.sdpa(input(q), input(k), input(v), options);
      output(out, results[0]);
      output(log_sum, results[1]);
      return;
    }
    frontend::graph::SDPA_backward_attributes options;
    options.set_attn_scale(scale).set_causal_mask(true).set_deterministic_algorithm(true);
    const auto results = graph.sdpa_backward(input(q), input(k), input(v), input(out), input(d_out),
                                             input(log_sum), options);
    output(d_q, results[0]);
    output(d_k, results[1]);
    output(d_v, results[2]);
  }

  Attention forward;
  std::vector<Tensor> operands;
};

void check_cudnn(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw Error("cuDNN failed to start: {}", cudnnGetErrorString(status));
}

class CudnnAttention final : public FusedAttention {
 public:
  explicit CudnnAttention(cudaStream_t stream) {
    cudnnHandle_t handle = nullptr;
    check_cudnn(cudnnCreate(&handle));
    handle_.reset(handle);
    check_cudnn(cudnnSetStream(handle, stream));
  }

  std::optional<int64_t> workspace_bytes(const Attention& op) override {
    return workspace_of(Call(op));
  }
  std::optional<int64_t> workspace_bytes(const AttentionBackward& op) override {
    return workspace_of(Call(op));
  }
  void run(const Attention& op, void* workspace) override { execute(Call(op), workspace); }
  void run(const AttentionBackward& op, void* workspace) override { execute(Call(op), workspace); }

 private:
  // Null if cuDNN has none. It is the heuristic's first choice, so that runs repeat.
  const Graph* plan_of(const Call& call) {
    const auto [entry, is_new] = plans_.try_emplace(call.key());
    if (is_new) {
      auto graph = std::make_unique<Graph>();
      call.build(*graph);
      frontend::error_t outcome = graph->build(handle_.get(), {frontend::HeurMode_t::A});
      if (outcome.is_good()) {
        entry->second = std::move(graph);
      } else if (plans_without_kernel_++ == 0) {
        fmt::print(stderr,
                   "note: some attention will run on a slower kernel, since cuDNN says: {}\n",
                   outcome.get_message());
      }
    }
    return entry->second.get();
  }

  std::optional<int64_t> workspace_of(const Call& call) {
    const Graph* plan = plan_of(call);
    int64_t bytes = 0;
    if (plan == nullptr || plan->get_workspace_size(bytes).is_bad()) return std::nullopt;
    return bytes;
  }

  void execute(const Call& call, void* workspace) {
    std::unordered_map<int64_t, void*> addresses;
    for (size_t i = 0; i < call.operands.size(); ++i) addresses[i + 1] = call.operands[i].data;
    frontend::error_t outcome = plan_of(call)->execute(handle_.get(), addresses, workspace);
    if (outcome.is_bad()) throw Error("cuDNN's attention failed: {}", outcome.get_message());
  }

  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  std::map<std::vector<int64_t>, std::unique_ptr<Graph>> plans_;
  int plans_without_kernel_ = 0;
};

class Cudnn final : public CudnnPlugin {
 public:
  std::string version() const override {
    const size_t number = cudnnGetVersion();
    return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
  }

  std::unique_ptr<FusedAttention> open(int gpu, void* stream) const override {
    select_gpu(gpu);
    return std::make_unique<CudnnAttention>(static_cast<cudaStream_t>(stream));
  }

  std::optional<std::string> objection(const AttentionBackward& op,
                                       int architecture) const override {
    for (const Call& call : {Call(op.forward), Call(op)}) {
      Graph graph;
      call.build(graph.set_sm_version(architecture));
      frontend::error_t outcome = graph.validate();
      if (outcome.is_bad()) return outcome.get_message();
    }
    return std::nullopt;
  }
};

}  // namespace
}  // namespace triax::runtime::cuda

TRIAX_EXPORT_PLUGIN(triax::runtime::cuda::Cudnn)
