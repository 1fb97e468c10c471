#include "runtime/backends/cpu/onednn.h"

#include <fmt/core.h>
#include <omp.h>

#include <algorithm>
#include <array>
#include <dnnl.hpp>
#include <map>
#include <vector>

#include "runtime/backends/cpu/cpu.h"
#include "runtime/backends/cpu/memory.h"

namespace triax::runtime::cpu {
namespace {

dnnl::memory::desc describe(const Tensor& matrix, bool transposed = false) {
  using Type = dnnl::memory::data_type;
  using Sizes = dnnl::memory::dims;
  if (!matrix) return {};
  const Type type = matrix.dtype == DType::bf16 ? Type::bf16 : Type::f32;
  const int64_t stride = matrix.is_dense() ? matrix.cols : matrix.stride;
  if (transposed) return {Sizes{matrix.cols, matrix.rows}, type, Sizes{1, stride}};
  return {Sizes{matrix.rows, matrix.cols}, type, Sizes{stride, 1}};
}

// The types, the bias and the sum are all ones that oneDNN's blocked kernels accept.
dnnl::matmul::primitive_desc describe(const Matmul& op, const dnnl::engine& engine) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  if (op.accumulate) {
    dnnl::post_ops add_to_out;
    add_to_out.append_sum();
    attributes.set_post_ops(add_to_out);
  }
  const dnnl::memory::desc a = describe(op.a, op.transpose_a);
  const dnnl::memory::desc b = describe(op.b, op.transpose_b);
#if DNNL_VERSION_MAJOR >= 3
  return {engine, a, b, describe(op.bias), describe(op.out), attributes};
#else
  return {dnnl::matmul::desc(a, b, describe(op.bias), describe(op.out)), attributes, engine};
#endif
}

// One shape's primitive, with arguments that each call points at its own tensors.
class PreparedProduct {
 public:
  PreparedProduct(const Matmul& op, const dnnl::engine& engine) {
    const dnnl::matmul::primitive_desc description = describe(op, engine);
    primitive_ = dnnl::matmul(description);
    scratch_bytes_ = static_cast<int64_t>(description.scratchpad_desc().get_size());
    const auto add = [&](int name, const dnnl::memory::desc& layout) {
      dnnl::memory memory(layout, engine, DNNL_MEMORY_NONE);
      arguments_.push_back({name, memory.get()});
      return memory;
    };
    a_ = add(DNNL_ARG_SRC, description.src_desc());
    b_ = add(DNNL_ARG_WEIGHTS, description.weights_desc());
    out_ = add(DNNL_ARG_DST, description.dst_desc());
    if (op.bias) bias_ = add(DNNL_ARG_BIAS, description.bias_desc());
    if (scratch_bytes_ > 0) scratch_ = add(DNNL_ARG_SCRATCHPAD, description.scratchpad_desc());
  }

  void run(const Matmul& op, Scratch& scratch, dnnl::stream& stream) const {
    a_.set_data_handle(op.a.data);
    b_.set_data_handle(op.b.data);
    out_.set_data_handle(op.out.data);
    if (op.bias) bias_.set_data_handle(op.bias.data);
    if (scratch_bytes_ > 0) scratch_.set_data_handle(scratch.reserve<std::byte>(scratch_bytes_));
    // The C call, because the C++ one builds a hash table of the arguments each time.
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive_.get(), stream.get(), static_cast<int>(arguments_.size()),
                               arguments_.data()),
        "oneDNN could not multiply");
    stream.wait();
  }

 private:
  dnnl::matmul primitive_;
  dnnl::memory a_;
  dnnl::memory b_;
  dnnl::memory out_;
  dnnl::memory bias_;
  dnnl::memory scratch_;
  int64_t scratch_bytes_ = 0;
  std::vector<dnnl_exec_arg_t> arguments_;
};

// Everything that a primitive depends on.
using ProductKey = std::array<int64_t, 13>;

ProductKey key_of(const Matmul& op) {
  return {op.a.rows,      op.a.cols,      op.b.rows,     op.b.cols,
          op.a.stride,    op.b.stride,    op.out.stride, op.a.dtype == DType::bf16,
          op.transpose_a, op.transpose_b, op.accumulate, op.out.dtype == DType::bf16,
          bool{op.bias}};
}

}  // namespace

class OnednnProducts::Cache {
 public:
  void multiply(const Matmul& op) {
    const ProductKey key = key_of(op);
    auto found = products_.find(key);
    if (found == products_.end()) {
      if (products_.size() == most_shapes) products_.clear();
      found = products_.try_emplace(key, op, engine_).first;
    }
    found->second.run(op, scratch_, stream_);
  }

 private:
  // Training has a few dozen shapes, but prompts come in every length.
  static constexpr size_t most_shapes = 1024;

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  std::map<ProductKey, PreparedProduct> products_;
  Scratch scratch_;
};

OnednnProducts::OnednnProducts() = default;
OnednnProducts::~OnednnProducts() = default;

void OnednnProducts::multiply(const Matmul& op) {
  // oneDNN's own threads would spin at barriers on a busy machine. It asks OpenMP for their number,
  // which belongs to the calling thread and is not inherited.
  omp_set_num_threads(1);
  if (!cache_) cache_ = std::make_unique<Cache>();
  cache_->multiply(op);
}

void limit_onednn(std::string_view instruction_set) {
  if (instruction_set == "amx") return;
  dnnl::cpu_isa limit = dnnl::cpu_isa::sse41;
  if (instruction_set == "avx512_bf16") limit = dnnl::cpu_isa::avx512_core_bf16;
  if (instruction_set == "avx512") limit = dnnl::cpu_isa::avx512_core;
  if (instruction_set == "avx2") limit = dnnl::cpu_isa::avx2;
  dnnl::set_max_cpu_isa(limit);  // refused on Arm, where there is nothing to limit
}

std::string_view onednn_bf16_instructions() {
  // Each instruction set's bits include those of the sets below it.
  const auto has = [](dnnl::cpu_isa wanted) {
    const auto bits = static_cast<unsigned>(wanted);
    return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
  };
  if (has(dnnl::cpu_isa::avx512_core_amx)) return "amx";
  return has(dnnl::cpu_isa::avx512_core_bf16) ? "avx512_bf16" : "";
}

}  // namespace triax::runtime::cpu

std::string triax::runtime::onednn_version() {
  const dnnl::version_t& version = *dnnl::version();
  return fmt::format("{}.{}.{}", version.major, version.minor, version.patch);
}
