// cuBLASLt's matrices are column-major, so it sees each of ours transposed, and is asked for
// outᵀ = bᵀ · aᵀ. Its A is our b, its B is our a, and its bias has a value for each row of outᵀ.
#include "runtime/backends/cuda/products.h"

#include <cublasLt.h>

#include <array>
#include <bit>
#include <map>

#include "base/arithmetic.h"
#include "base/error.h"
#include "runtime/backends/cuda/runtime.h"

namespace triax::runtime::cuda {
namespace {

constexpr int64_t workspace_bytes = 32 << 20;  // what NVIDIA advises for Hopper
constexpr uint32_t bias_alignment = 16;        // no preference tells the heuristic about it
constexpr size_t most_plans = 4096;            // scoring meets ever new shapes

using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

void check_blas(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error("cuBLASLt failed while {}: {}", doing, cublasLtGetStatusString(status));
}

// A single row may have any stride, but a leading dimension is at least the row's length.
int64_t leading_dimension(const Tensor& matrix) { return std::max(matrix.stride, matrix.cols); }

// In bytes, up to 256, of the start of every row.
uint32_t alignment_of(const Tensor& matrix) {
  const uint64_t bits = reinterpret_cast<uintptr_t>(matrix.data) |
                        leading_dimension(matrix) * size_of(matrix.dtype) | 256;
  return 1U << std::countr_zero(bits);
}

Layout layout_of(const Tensor& matrix) {
  cublasLtMatrixLayout_t layout = nullptr;
  check_blas(
      cublasLtMatrixLayoutCreate(&layout, matrix.dtype == DType::bf16 ? CUDA_R_16BF : CUDA_R_32F,
                                 matrix.cols, matrix.rows, leading_dimension(matrix)),
      "describing a matrix");
  return Layout(layout);
}

// All that a plan depends on.
using PlanKey = std::array<int64_t, 18>;

PlanKey key_of(const Matmul& op) {
  PlanKey key = {op.transpose_a * 2 + op.transpose_b, op.accumulate, op.bias ? 1 : 0};
  int64_t* next = &key[3];
  for (const Tensor& matrix : {op.a, op.b, op.out}) {
    for (const int64_t value : {static_cast<int64_t>(matrix.dtype), matrix.rows, matrix.cols,
                                matrix.stride, int64_t{alignment_of(matrix)}}) {
      *next++ = value;
    }
  }
  return key;
}

class Plan {
 public:
  Plan(cublasLtHandle_t handle, const Matmul& op)
      : a_(layout_of(op.a)), b_(layout_of(op.b)), out_(layout_of(op.out)) {
    cublasLtMatmulDesc_t description = nullptr;
    // CUBLAS_COMPUTE_32F also keeps fp32 operands from being rounded to TF32.
    check_blas(cublasLtMatmulDescCreate(&description, CUBLAS_COMPUTE_32F, CUDA_R_32F),
               "describing a product");
    description_.reset(description);
    describe<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, op.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
    describe<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, op.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (op.bias) {
      describe<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
      describe<const void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER, op.bias.data);
    }
    choose_algorithm(handle, op);
  }

  void run(cublasLtHandle_t handle, const Matmul& op, void* workspace, cudaStream_t stream) {
    if (op.bias) describe<const void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER, op.bias.data);
    const float alpha = 1;
    const float beta = op.accumulate ? 1 : 0;
    check_blas(cublasLtMatmul(handle, description_.get(), &alpha, op.b.data, b_.get(), op.a.data,
                              a_.get(), &beta, op.out.data, out_.get(), op.out.data, out_.get(),
                              &choice_.algo, workspace, workspace_bytes, stream),
               "multiplying");
  }

 private:
  template <typename T>
  void describe(cublasLtMatmulDescAttributes_t attribute, T value) {
    check_blas(cublasLtMatmulDescSetAttribute(description_.get(), attribute,
                                              static_cast<const void*>(&value), sizeof(T)),
               "describing a product");
  }

  // The heuristic's first choice. Timing its candidates would make the bits differ between runs.
  void choose_algorithm(cublasLtHandle_t handle, const Matmul& op) {
    cublasLtMatmulPreference_t wishes = nullptr;
    check_blas(cublasLtMatmulPreferenceCreate(&wishes), "planning a product");
    const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(wishes);
    const auto wish = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check_blas(cublasLtMatmulPreferenceSetAttribute(wishes, attribute, &value, sizeof value),
                 "planning a product");
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{workspace_bytes});
    // The other schemes add the parts of a split product in the output's type.
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(op.b));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(op.a));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(op.out));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(op.out));
    int found = 0;
    check_blas(cublasLtMatmulAlgoGetHeuristic(handle, description_.get(), b_.get(), a_.get(),
                                              out_.get(), out_.get(), wishes, 1, &choice_, &found),
               "planning a product");
    if (found > 0) return;
    throw Error("cuBLASLt has no algorithm for a product of {} [{}, {}] and [{}, {}]",
                name_of(op.a.dtype), op.a.rows, op.a.cols, op.b.rows, op.b.cols);
  }

  Layout a_;
  Layout b_;
  Layout out_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> description_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

// cuBLASLt need not write anything for a sum of no terms.
void write_empty_product(const Matmul& op, const Queue& queue) {
  if (op.accumulate) return;
  if (!op.bias) return enqueue(Zero{op.out}, queue);
  const Tensor repeated{op.bias.data, op.bias.dtype, op.out.rows, op.out.cols, 0};
  enqueue(Copy{repeated, op.out}, queue);
}

}  // namespace

struct Products::State {
  Owned<cublasLtHandle_t, cublasLtDestroy> handle;
  std::map<PlanKey, Plan> plans;
};

Products::Products() : state_(std::make_unique<State>()) {
  cublasLtHandle_t handle = nullptr;
  check_blas(cublasLtCreate(&handle), "starting");
  state_->handle.reset(handle);
}

Products::~Products() = default;

void Products::enqueue(const Matmul& op, const Queue& queue) {
  if (op.out.size() == 0) return;
  if (op.a.size() == 0) return write_empty_product(op, queue);

  // The epilogue wants an aligned bias of the output's type.
  const bool copies_bias =
      op.bias && (op.bias.dtype != op.out.dtype ||
                  reinterpret_cast<uintptr_t>(op.bias.data) % bias_alignment != 0);
  std::byte* workspace = queue.scratch.take(workspace_bytes + (copies_bias ? 4 * op.out.cols : 0));
  Matmul call = op;
  if (copies_bias) {
    call.bias = Tensor::dense(workspace + workspace_bytes, op.out.dtype, 1, op.out.cols);
    cuda::enqueue(Copy{op.bias, call.bias}, queue);
  }

  if (state_->plans.size() == most_plans) state_->plans.clear();
  cublasLtHandle_t handle = state_->handle.get();
  Plan& plan = state_->plans.try_emplace(key_of(call), handle, call).first->second;
  plan.run(handle, call, workspace, queue.stream);
}

}  // namespace triax::runtime::cuda
