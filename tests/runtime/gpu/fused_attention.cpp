// Stands in for the cuDNN plug-in: it takes only what that does, and the reference computes it.
#include "runtime/backends/cuda/attention_choice.h"
#include "runtime/backends/reference/reference.h"
#include "runtime/gpu/emulator/emulator.h"

namespace triax::emulator {
namespace {

using namespace runtime;

void make_reachable(std::initializer_list<Tensor*> tensors) {
  for (Tensor* tensor : tensors) {
    rule(reinterpret_cast<uintptr_t>(tensor->data) % 16 == 0, "cuDNN's tensors are aligned");
    const int64_t values = (tensor->rows - 1) * tensor->stride + tensor->cols;
    tensor->data = reach(tensor->data, values * size_of(tensor->dtype));
  }
}

void make_reachable(Attention& op) {
  rule(op.q.dtype == DType::bf16 && op.head_size % 8 == 0 && op.q.stride % 8 == 0 &&
           op.log_sum.is_dense() && op.queries() == op.keys() && !op.first_key && !op.last_key &&
           !op.last_query,
       "cuDNN gets only plain causal attention in bf16");
  make_reachable({&op.q, &op.k, &op.v, &op.out, &op.log_sum});
}

class ReferenceAttention final : public FusedAttention {
 public:
  explicit ReferenceAttention(cudaStream_t stream) : stream_(stream) {}

  std::optional<int64_t> workspace_bytes(const Attention&) override { return 0; }

  // Like cuDNN it lacks some gradients, and wants too much memory for others, but at small sizes.
  std::optional<int64_t> workspace_bytes(const AttentionBackward& op) override {
    if (op.forward.head_size > 64) return std::nullopt;
    const bool is_large = op.forward.sequences * op.forward.heads() > 2;
    return is_large ? 2 * cuda::most_attention_workspace : 1000;
  }

  void run(const Attention& op, void*) override {
    Attention moved = op;
    make_reachable(moved);
    compute(moved);
  }

  void run(const AttentionBackward& op, void* workspace) override {
    reach(workspace, workspace_bytes(op).value());
    AttentionBackward moved = op;
    make_reachable(moved.forward);
    make_reachable({&moved.d_out, &moved.d_q, &moved.d_k, &moved.d_v});
    compute(moved);
  }

 private:
  void compute(const Operation& operation) {
    submit(stream_, [operation] { make_reference_device()->open_stream(1)->run(operation); });
  }

  cudaStream_t stream_;
};

class EmulatedCudnn final : public CudnnPlugin {
 public:
  std::string version() const override { return "emulated"; }

  std::unique_ptr<FusedAttention> open(int, void* stream) const override {
    return std::make_unique<ReferenceAttention>(static_cast<cudaStream_t>(stream));
  }

  std::optional<std::string> objection(const AttentionBackward&, int) const override {
    return "the emulator does not know cuDNN's rules";
  }
};

}  // namespace
}  // namespace triax::emulator

TRIAX_EXPORT_PLUGIN(triax::emulator::EmulatedCudnn)
