// cuBLASLt's matrices are column-major, so it sees each of ours transposed, and is asked for
// outᵀ = bᵀ · aᵀ. Its A is our b, its B is our a, and its bias has a value for each row of outᵀ.
#include "runtime/backends/cuda/products.h"

#include <cublasLt.h>

#include <array>
#include <bit>
#include <map>
#include <utility>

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
using PlanKey = std::array<int64_t, 22>;

// The plans below take an accumulation as a residual that is the output itself.
PlanKey key_of(const Matmul& op) {
  PlanKey key = {op.transpose_a * 2 + op.transpose_b, op.bias ? 1 : 0};
  int64_t* next = &key[2];
  for (const Tensor& matrix : {op.a, op.b, op.out, op.residual}) {
    for (const int64_t value : {static_cast<int64_t>(matrix.dtype), matrix.rows, matrix.cols,
                                matrix.stride, int64_t{alignment_of(matrix)}}) {
      *next++ = value;
    }
  }
  return key;
}

Tensor c_of(const Matmul& op) { return op.residual ? op.residual : op.out; }

class Plan {
 public:
  Plan(cublasLtHandle_t handle, const Matmul& op, int processors)
      : a_(layout_of(op.a)), b_(layout_of(op.b)), c_(layout_of(c_of(op))), out_(layout_of(op.out)) {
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
    describe<int32_t>(CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, processors);
    choose_algorithm(handle, op);
  }

  bool has_algorithm() const { return algorithms_ > 0; }

  void run(cublasLtHandle_t handle, const Matmul& op, void* workspace, cudaStream_t stream) {
    if (op.bias) describe<const void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER, op.bias.data);
    const float alpha = 1;
    const float beta = op.residual ? 1 : 0;
    check_blas(cublasLtMatmul(handle, description_.get(), &alpha, op.b.data, b_.get(), op.a.data,
                              a_.get(), &beta, c_of(op).data, c_.get(), op.out.data, out_.get(),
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
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(c_of(op)));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(op.out));
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle, description_.get(), b_.get(), a_.get(), c_.get(),
                                       out_.get(), wishes, 1, &choice_, &algorithms_);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) {
      algorithms_ = 0;
    } else {
      check_blas(status, "planning a product");
    }
  }

  Layout a_;
  Layout b_;
  Layout c_;
  Layout out_;
  int algorithms_ = 0;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> description_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

// Places a matrix like `model` in the scratch, with zeros that make its sides multiples of `unit`.
struct PaddedMatrix {
  PaddedMatrix(const Tensor& model, DType dtype, int64_t unit)
      : whole(
            Tensor::dense(nullptr, dtype, round_up(model.rows, unit), round_up(model.cols, unit))),
        rows(model.rows),
        cols(model.cols) {}

  int64_t bytes() const { return round_up(whole.bytes(), 256); }

  // Gives the part that is not padding.
  Tensor place(std::byte*& next, const Queue& queue) {
    whole.data = std::exchange(next, next + bytes());
    enqueue(Zero{whole}, queue);
    return whole.slice_rows(0, rows).slice_cols(0, cols);
  }

  Tensor whole;
  int64_t rows;
  int64_t cols;
};

}  // namespace

struct Products::State {
  // False if cuBLASLt has no algorithm. The scratch starts with the workspace.
  bool try_run(const Matmul& op, const Queue& queue) {
    if (plans.size() == most_plans) plans.clear();
    Plan& plan = plans.try_emplace(key_of(op), handle.get(), op, processors).first->second;
    if (plan.has_algorithm())
      plan.run(handle.get(), op, queue.scratch.take(workspace_bytes), queue.stream);
    return plan.has_algorithm();
  }

  // Without an epilogue: it adds to a copy of the bias and the residual, in fp32.
  bool try_on_copies(const Matmul& op, int64_t unit, const Queue& queue) {
    PaddedMatrix a(op.a, op.a.dtype, unit);
    PaddedMatrix b(op.b, op.b.dtype, unit);
    PaddedMatrix sums(op.out, DType::fp32, unit);
    const bool pads = unit > 1;
    std::byte* next = workspace_bytes + queue.scratch.take(workspace_bytes + sums.bytes() +
                                                           (pads ? a.bytes() + b.bytes() : 0));
    const Tensor result = sums.place(next, queue);
    cuda::enqueue(AddBranch{.bias = op.bias, .residual = op.residual, .out = result}, queue);
    if (pads) {
      cuda::enqueue(Copy{op.a, a.place(next, queue)}, queue);
      cuda::enqueue(Copy{op.b, b.place(next, queue)}, queue);
    }
    const Matmul plain{.a = pads ? a.whole : op.a,
                       .b = pads ? b.whole : op.b,
                       .out = sums.whole,
                       .transpose_a = op.transpose_a,
                       .transpose_b = op.transpose_b,
                       .residual = sums.whole};
    if (!try_run(plain, queue)) return false;
    cuda::enqueue(Copy{result, op.out}, queue);
    return true;
  }

  Owned<cublasLtHandle_t, cublasLtDestroy> handle;
  int processors = 0;
  std::map<PlanKey, Plan> plans;
};

Products::Products(int processors) : state_(std::make_unique<State>()) {
  state_->processors = processors;
  cublasLtHandle_t handle = nullptr;
  check_blas(cublasLtCreate(&handle), "starting");
  state_->handle.reset(handle);
}

Products::~Products() = default;

void Products::enqueue(const Matmul& op, const Queue& queue) {
  if (op.out.size() == 0) return;
  Matmul call = op;
  if (op.accumulate) call.residual = op.out;
  if (op.a.size() == 0) {  // cuBLASLt need not write anything for a sum of no terms
    return cuda::enqueue(AddBranch{.bias = op.bias, .residual = call.residual, .out = op.out},
                         queue);
  }
  // The epilogue wants an aligned bias of the output's type.
  if (op.bias && (op.bias.dtype != op.out.dtype ||
                  reinterpret_cast<uintptr_t>(op.bias.data) % bias_alignment != 0)) {
    std::byte* scratch = queue.scratch.take(workspace_bytes + 4 * op.out.cols);
    call.bias = Tensor::dense(scratch + workspace_bytes, op.out.dtype, 1, op.out.cols);
    cuda::enqueue(Copy{op.bias, call.bias}, queue);
  }
  if (state_->try_run(call, queue)) return;

  call.bias = op.bias;
  if (op.bias && state_->try_on_copies(call, 1, queue)) {
    queue.notes.insert(
        "some products add their bias in a separate step, since cuBLASLt cannot fuse it");
  } else if (state_->try_on_copies(call, 8, queue)) {
    queue.notes.insert(
        "some products run on padded copies, since cuBLASLt has no algorithm for their sizes");
  } else {
    throw Error("cuBLASLt has no algorithm for a product of {} [{}, {}] and [{}, {}]",
                name_of(op.a.dtype), op.a.rows, op.a.cols, op.b.rows, op.b.cols);
  }
}

}  // namespace triax::runtime::cuda
