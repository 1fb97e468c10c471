// cuBLASLt's product: D = alpha · op(A) · op(B) + beta · C + bias, on column-major matrices.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "runtime/gpu/emulator/emulator.h"
#include "runtime/gpu/emulator/values.h"

struct cublasLtContext {
  int gpu;
};

namespace triax::emulator {
namespace {

struct Layout {
  cudaDataType type;
  size_t rows;
  size_t cols;
  size_t leading;

  size_t element() const { return type == CUDA_R_16BF ? 2 : 4; }
  Values reach_at(const void* address) const {
    return {reach(address, ((cols - 1) * leading + rows) * element()), type == CUDA_R_16BF};
  }
};

struct Description {
  int32_t transpose_a = CUBLAS_OP_N;
  int32_t transpose_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
  int32_t processors = 0;
};

// The defaults are cuBLASLt's. An algorithm is the preferences that it was chosen under.
struct Preferences {
  uint64_t workspace = 0;
  uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};
};

template <typename T, typename Handle>
T& behind(Handle handle) {
  return *reinterpret_cast<T*>(handle);
}

template <typename Handle, typename T>
cublasStatus_t create(Handle* handle, const T& value) {
  *handle = reinterpret_cast<Handle>(new T(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <typename T>
cublasStatus_t destroy(T& value) {
  delete &value;
  return CUBLAS_STATUS_SUCCESS;
}

template <typename T>
cublasStatus_t assign(T& field, const void* value, size_t bytes) {
  rule(bytes == sizeof(T), "an attribute has its documented size");
  field = *static_cast<const T*>(value);
  return CUBLAS_STATUS_SUCCESS;
}

struct Product {
  Description description;
  std::array<Layout, 4> layouts;  // of A, B, C and D

  size_t m() const { return layouts[3].rows; }
  size_t n() const { return layouts[3].cols; }
  size_t k() const { return transposes(0) ? layouts[0].rows : layouts[0].cols; }
  bool transposes(int operand) const {
    return (operand == 0 ? description.transpose_a : description.transpose_b) == CUBLAS_OP_T;
  }

  void check() const {
    const auto& [a, b, c, d] = layouts;
    rule((transposes(0) ? a.cols : a.rows) == m() && (transposes(1) ? b.rows : b.cols) == n() &&
             (transposes(1) ? b.cols : b.rows) == k(),
         "the shapes of a product agree");
    rule(c.type == d.type && c.rows == d.rows && c.cols == d.cols,
         "C and D have one type and shape");
    rule(a.type == b.type && (a.type == CUDA_R_16BF || d.type == CUDA_R_32F),
         "a product is bf16 into bf16 or fp32, or all fp32");
  }

  bool has_algorithm() const {
    if (description.epilogue != CUBLASLT_EPILOGUE_DEFAULT && has_fault("epilogue")) return false;
    return !has_fault("odd") || (m() | n() | k()) % 8 == 0;
  }

  // op(A) or op(B), dense and column-major.
  std::vector<float> operand(int index, Values values, size_t rows, size_t cols) const {
    std::vector<float> dense(rows * cols);
    const size_t leading = layouts[index].leading;
    for (size_t col = 0; col < cols; ++col) {
      for (size_t row = 0; row < rows; ++row) {
        dense[col * rows + row] =
            values.get(transposes(index) ? row * leading + col : col * leading + row);
      }
    }
    return dense;
  }

  void compute(const std::array<Values, 4>& matrices, Values bias, float alpha, float beta) const {
    const std::vector<float> a = operand(0, matrices[0], m(), k());
    const std::vector<float> b = operand(1, matrices[1], k(), n());
    const size_t rows = m();
    for (size_t col = 0; col < n(); ++col) {
      std::vector<float> sums(rows);
      for (size_t term = 0; term < k(); ++term) {
        const float factor = b[col * k() + term];
        for (size_t row = 0; row < rows; ++row) sums[row] += a[term * rows + row] * factor;
      }
      if (col == 0 && has_fault("product")) sums[0] += 1;
      for (size_t row = 0; row < rows; ++row) {
        const size_t at = col * layouts[3].leading + row;
        const float before = beta == 0 ? 0 : beta * matrices[2].get(col * layouts[2].leading + row);
        matrices[3].set(at, alpha * sums[row] + before + (bias.data ? bias.get(row) : 0));
      }
    }
  }
};

Product product_of(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                   const std::array<cublasLtMatrixLayout_t, 4>& layouts) {
  rule(handle->gpu == selected_gpu(), "a cuBLASLt handle is used with the GPU that it was made on");
  Product product{behind<Description>(description)};
  std::ranges::transform(layouts, product.layouts.begin(), behind<Layout, cublasLtMatrixLayout_t>);
  product.check();
  return product;
}

bool is_multiple(const void* address, size_t unit) {
  return reinterpret_cast<uintptr_t>(address) % unit == 0;
}

}  // namespace
}  // namespace triax::emulator

using namespace triax::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the declarations are NVIDIA's

size_t cublasLtGetVersion() { return 0; }
const char* cublasLtGetStatusString(cublasStatus_t) { return "not supported"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return create(handle, cublasLtContext{selected_gpu()});
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy(*handle); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t leading) {
  rule(rows > 0 && cols > 0, "a matrix is not empty");
  rule(leading >= static_cast<int64_t>(rows), "a leading dimension is at least the rows");
  return create(layout, Layout{type, rows, cols, static_cast<size_t>(leading)});
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy(behind<Layout>(layout));
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* description,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  rule(compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F, "products are summed in fp32");
  return create(description, Description());
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t description) {
  return destroy(behind<Description>(description));
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t description,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  auto& fields = behind<Description>(description);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSA) return assign(fields.transpose_a, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSB) return assign(fields.transpose_b, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE) return assign(fields.epilogue, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return assign(fields.bias, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET)
    return assign(fields.processors, value, bytes);
  return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preferences) {
  return create(preferences, Preferences());
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preferences) {
  return destroy(behind<Preferences>(preferences));
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preferences,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  auto& fields = behind<Preferences>(preferences);
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
    return assign(fields.workspace, value, bytes);
  }
  if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) {
    return assign(fields.reduction_schemes, value, bytes);
  }
  const int operand = attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  if (operand < 0 || operand > 3) return CUBLAS_STATUS_NOT_SUPPORTED;
  return assign(fields.alignments[operand], value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preferences, int,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* found) {
  const Product product = product_of(handle, description, {a, b, c, d});
  if (!product.has_algorithm()) return CUBLAS_STATUS_NOT_SUPPORTED;
  const int processors = product.description.processors;
  rule(processors >= 0 && processors <= multiprocessors,
       "a product aims at multiprocessors that exist");
  if (processors > 0 && std::getenv("TRIAX_EMULATED_COUNTS") != nullptr) {
    std::fprintf(stderr, "a product aims at %d multiprocessors\n", processors);
  }
  const auto& wishes = behind<Preferences>(preferences);
  rule((wishes.reduction_schemes & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0,
       "the parts of a split product are summed in fp32");
  results[0] = {.workspaceSize = wishes.workspace};
  std::memcpy(results[0].algo.data, &wishes, sizeof wishes);
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  const Product product = product_of(handle, description, {a_layout, b_layout, c_layout, d_layout});
  const auto& chosen = behind<const Preferences>(algorithm);
  rule(is_multiple(workspace, 256) && workspace_bytes >= chosen.workspace,
       "a workspace is aligned to 256 bytes, and as large as its algorithm needs");
  const std::array<const void*, 4> addresses = {a, b, c, d};
  std::array<Values, 4> matrices{};
  for (size_t i = 0; i < matrices.size(); ++i) {
    rule(is_multiple(addresses[i], chosen.alignments[i]), "a matrix is aligned as was promised");
    matrices[i] = product.layouts[i].reach_at(addresses[i]);
  }
  Values bias{};
  if (product.description.epilogue != CUBLASLT_EPILOGUE_DEFAULT) {
    rule(product.description.epilogue == CUBLASLT_EPILOGUE_BIAS, "the only epilogue is the bias");
    rule(is_multiple(product.description.bias, 16), "a bias is aligned to 16 bytes");
    bias = Layout{product.layouts[3].type, product.m(), 1}.reach_at(product.description.bias);
  }
  std::byte* spoiled = reach(workspace, workspace_bytes);
  submit(stream, [=, scale = behind<const float>(alpha), kept = behind<const float>(beta)] {
    std::memset(spoiled, 0xff, std::min<size_t>(workspace_bytes, 4096));
    product.compute(matrices, bias, scale, kept);
  });
  return CUBLAS_STATUS_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
