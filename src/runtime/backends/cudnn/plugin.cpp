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

using enum FusedCall::Operand;

// Ids in a graph: the operands' from 1, their offsets' from 101, and the lengths' of queries and
// keys.
constexpr int64_t first_operand_id = 1;
constexpr int64_t first_offsets_id = 101;
constexpr int64_t lengths_ids[] = {201, 202};

// All that a plan depends on.
std::vector<int64_t> key_of(const FusedCall& call) {
  std::vector<int64_t> values = {call.sequences, call.length, call.head_size,
                                 call.scalar,    call.window, call.is_ragged ? 1 : 0};
  for (const Tensor& operand : call.operands)
    values.insert(values.end(), {operand.cols, operand.stride});
  return values;
}

class GraphBuilder {
 public:
  GraphBuilder(const FusedCall& call, Graph& graph) : call_(call), graph_(graph) {}

  void build() const {
    graph_.set_io_data_type(frontend::DataType_t::BFLOAT16)
        .set_intermediate_data_type(frontend::DataType_t::FLOAT)
        .set_compute_data_type(frontend::DataType_t::FLOAT);
    if (!call_.is_backward()) {
      const auto results =
          graph_.sdpa(input(q), input(k), input(v),
                      options<frontend::graph::SDPA_attributes>().set_generate_stats(true));
      describe(out, results[0]->set_output(true));
      describe(log_sum, results[1]->set_output(true));
      return;
    }
    const auto results = graph_.sdpa_backward(
        input(q), input(k), input(v), input(out), input(d_out), input(log_sum),
        options<frontend::graph::SDPA_backward_attributes>().set_deterministic_algorithm(true));
    describe(d_q, results[0]->set_output(true));
    describe(d_k, results[1]->set_output(true));
    describe(d_v, results[2]->set_output(true));
  }

 private:
  template <typename Options>
  Options options() const {
    Options chosen;
    chosen.set_attn_scale(static_cast<float>(1 / std::sqrt(call_.scalar))).set_causal_mask(true);
    if (call_.window > 0) chosen.set_diagonal_band_left_bound(static_cast<int>(call_.window));
    if (!call_.is_ragged) return chosen;
    return chosen.set_padding_mask(true)
        .set_seq_len_q(integers(lengths_ids[0], frontend::DataType_t::INT32, call_.sequences))
        .set_seq_len_kv(integers(lengths_ids[1], frontend::DataType_t::INT32, call_.sequences));
  }

  std::shared_ptr<Tensor_attributes> integers(int64_t id, frontend::DataType_t type,
                                              int64_t count) const {
    return graph_.tensor(Tensor_attributes()
                             .set_uid(id)
                             .set_data_type(type)
                             .set_dim({count, 1, 1, 1})
                             .set_stride({1, 1, 1, 1}));
  }

  std::shared_ptr<Tensor_attributes> input(FusedCall::Operand operand) const {
    Tensor_attributes attributes;
    describe(operand, attributes);
    return graph_.tensor(attributes);
  }

  // The dimensions are sequences, heads, positions and columns, wherever they lie in memory.
  void describe(FusedCall::Operand operand, Tensor_attributes& attributes) const {
    const Tensor& matrix = call_.operands[operand];
    const int64_t length = call_.length;
    const int64_t size = operand == log_sum ? 1 : call_.head_size;
    const int64_t heads = operand == log_sum ? call_.heads() : matrix.cols / size;
    attributes.set_uid(first_operand_id + operand).set_dim({call_.sequences, heads, length, size});
    if (operand == log_sum) attributes.set_data_type(frontend::DataType_t::FLOAT);
    if (operand == log_sum && !call_.is_ragged) {
      attributes.set_stride({heads * length, length, 1, 1});
    } else {
      attributes.set_stride({length * matrix.stride, size, matrix.stride, 1});
    }
    if (!call_.is_ragged) return;
    attributes.set_ragged_offset(
        integers(first_offsets_id + operand, frontend::DataType_t::INT64, call_.sequences + 1));
  }

  const FusedCall& call_;
  Graph& graph_;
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

  CudnnAttention(int architecture, const std::string& properties)
      : architecture_(architecture), absent_gpu_(std::make_shared<frontend::DeviceProperties>()) {
    frontend::error_t outcome = absent_gpu_->deserialize({properties.begin(), properties.end()});
    if (outcome.is_bad())
      throw Error("cuDNN refuses the GPU's description: {}", outcome.get_message());
  }

  Offer plan(const FusedCall& call) override { return plan_of(call).offer; }

  void run(const FusedCall& call, void* workspace) override {
    std::unordered_map<int64_t, void*> addresses;
    for (int64_t i = 0; i < std::ssize(call.operands); ++i) {
      addresses[first_operand_id + i] = call.operands[i].data;
      if (call.is_ragged) addresses[first_offsets_id + i] = call.offsets.slice_rows(i, 1).data;
    }
    for (const int64_t id : lengths_ids) {
      if (call.is_ragged) addresses[id] = call.lengths.data;
    }
    frontend::error_t outcome = plan_of(call).graph.execute(handle_.get(), addresses, workspace);
    if (outcome.is_bad()) throw Error("cuDNN's attention failed: {}", outcome.get_message());
  }

 private:
  struct Plan {
    Graph graph;
    Offer offer;
  };

  // It is the heuristic's first choice, so that runs repeat.
  const Plan& plan_of(const FusedCall& call) {
    const auto [entry, is_new] = plans_.try_emplace(key_of(call));
    auto& [graph, offer] = entry->second;
    if (!is_new) return entry->second;
    if (call.is_ragged && call.is_backward() && cudnnGetVersion() < 91800) {
      offer.objection =
          "its ragged gradient can give NaN before version 9.18";  // TransformerEngine's issue 2186
      return entry->second;
    }
    if (absent_gpu_) graph.set_device_properties(absent_gpu_).set_sm_version(architecture_);
    GraphBuilder(call, graph).build();
    const std::vector modes = {frontend::HeurMode_t::A};
    frontend::error_t outcome =
        absent_gpu_ ? graph.build(modes) : graph.build(handle_.get(), modes);
    if (outcome.is_good()) outcome = graph.get_workspace_size(offer.workspace_bytes);
    if (outcome.is_bad())
      offer.objection = outcome.get_message().empty() ? "no plan" : outcome.get_message();
    return entry->second;
  }

  int architecture_ = 0;
  std::shared_ptr<frontend::DeviceProperties> absent_gpu_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  std::map<std::vector<int64_t>, Plan> plans_;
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

  std::unique_ptr<FusedAttention> open_absent(int architecture,
                                              const std::string& properties) const override {
    return std::make_unique<CudnnAttention>(architecture, properties);
  }
};

}  // namespace
}  // namespace triax::runtime::cuda

TRIAX_EXPORT_PLUGIN(triax::runtime::cuda::Cudnn)
