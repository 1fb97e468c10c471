// Stands in for the cuDNN plug-in: it takes only what that does, and the reference computes it.
#include "runtime/backends/reference/reference.h"
#include "runtime/gpu/emulator/emulator.h"
#include "runtime/plugins/interfaces.h"

namespace triax::emulator {
namespace {

using namespace runtime;

using enum FusedCall::Operand;

void make_reachable(Tensor& tensor) {
  rule(reinterpret_cast<uintptr_t>(tensor.data) % 16 == 0, "cuDNN's tensors are aligned");
  tensor.data =
      reach(tensor.data, ((tensor.rows - 1) * tensor.stride + tensor.cols) * size_of(tensor.dtype));
}

void compute(const FusedCall& call, const std::vector<Tensor>& all, int64_t sequences) {
  rule(call.window < call.length, "a window is shorter than its plan's sequences");
  const Attention forward{.q = all[q],
                          .k = all[k],
                          .v = all[v],
                          .out = all[out],
                          .log_sum = all[log_sum],
                          .sequences = sequences,
                          .head_size = call.head_size,
                          .window = call.window,
                          .scalar = call.scalar};
  const auto stream = make_reference_device()->open_stream(1);
  if (all.size() <= d_out) return stream->run(forward);
  stream->run(AttentionBackward{forward, all[d_out], all[d_q], all[d_k], all[d_v]});
}

// It finds the document only by the lengths and offsets in the GPU's memory.
void compute_document(const FusedCall& call, int64_t index) {
  const int64_t length = call.lengths.row<int32_t>(0)[index];
  rule(length > 0 && length <= call.length, "a document is not empty, nor longer than its plan's");
  std::vector<Tensor> own = call.operands;
  for (size_t i = 0; i < own.size(); ++i) {
    const auto* offsets = reinterpret_cast<const int64_t*>(call.offsets.row<int32_t>(i));
    rule(offsets[index + 1] - offsets[index] == length * own[i].stride &&
             offsets[index + 1] <= own[i].rows * own[i].stride,
         "offsets count elements, and agree with the lengths");
    own[i] = own[i].slice_rows(offsets[index] / own[i].stride, length);
  }
  const Tensor by_row = own[log_sum];
  std::vector<float> by_head(by_row.size());
  own[log_sum] = Tensor::dense(by_head.data(), DType::fp32, call.heads(), length);
  for (int64_t i = 0; i < by_row.size(); ++i)
    by_head[i] = by_row.row<float>(i % length)[i / length];
  compute(call, own, 1);
  for (int64_t i = 0; i < by_row.size(); ++i)
    by_row.row<float>(i % length)[i / length] = by_head[i];
}

class ReferenceAttention final : public FusedAttention {
 public:
  explicit ReferenceAttention(cudaStream_t stream) : stream_(stream) {}

  // Like cuDNN it lacks some plans, and wants too much memory for others, but at small sizes.
  Offer plan(const FusedCall& call) override {
    const int family = architecture_of(selected_gpu()) / 10;
    if (call.is_ragged && family != 9 && family != 10) return {.objection = "no ragged layout"};
    if (!call.is_backward()) return {};
    if (call.head_size > (family == 9 ? 256 : 64)) return {.objection = "no such head size"};
    return {call.sequences * call.heads() > (call.is_ragged ? 4 : 2) ? int64_t{1} << 40 : 1000};
  }

  void run(const FusedCall& given, void* workspace) override {
    const Offer offer = plan(given);
    rule(offer.objection.empty() && given.operands[q].dtype == DType::bf16 &&
             given.head_size % 8 == 0 && given.operands[q].stride % 8 == 0 &&
             given.operands[log_sum].is_dense(),
         "cuDNN gets only the calls in bf16 that it has a plan for");
    reach(workspace, offer.workspace_bytes);
    FusedCall call = given;
    for (Tensor& operand : call.operands) make_reachable(operand);
    if (!call.is_ragged)
      return submit(stream_, [call] { compute(call, call.operands, call.sequences); });
    rule(call.offsets.stride % 4 == 0, "each operand's offsets are aligned");
    make_reachable(call.lengths);
    make_reachable(call.offsets);
    submit(stream_, [call] {
      for (int64_t index = 0; index < call.sequences; ++index) compute_document(call, index);
    });
  }

 private:
  cudaStream_t stream_;
};

class EmulatedCudnn final : public CudnnPlugin {
 public:
  std::string version() const override { return "emulated"; }

  std::unique_ptr<FusedAttention> open(int, void* stream) const override {
    return std::make_unique<ReferenceAttention>(static_cast<cudaStream_t>(stream));
  }

  std::unique_ptr<FusedAttention> open_absent(int, const std::string&) const override {
    return nullptr;
  }
};

}  // namespace
}  // namespace triax::emulator

TRIAX_EXPORT_PLUGIN(triax::emulator::EmulatedCudnn)
