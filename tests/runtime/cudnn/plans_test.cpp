// The real cuDNN plans the attention of real runs, for GPUs that are not here.
#include <dlfcn.h>
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "runtime/backends/cuda/attention_calls.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using namespace runtime;

std::string properties_of(int architecture) {
  const int shared = architecture == 80 ? 163 : (architecture == 120 ? 99 : 227);
  return nlohmann::json{{"deviceName", "absent"},
                        {"deviceVer", architecture * 10},
                        {"driverVer", 13000},
                        {"multiProcessorCount", architecture == 80 ? 108 : 132},
                        {"warpSize", 32},
                        {"maxSharedMemoryPerBlock", 48 << 10},
                        {"maxSharedMemoryPerBlockOptin", shared << 10},
                        {"reservedSharedMemoryPerBlock", 1024},
                        {"maxRegistersPerSM", 65536},
                        {"regsPerBlock", 65536},
                        {"maxCtasPerSM", 32},
                        {"maxThreadsPerBlock", 1024},
                        {"maxThreadsPerSM", 2048},
                        {"maxBlockSize", {1024, 1024, 64}},
                        {"maxGridSize", {INT32_MAX, 65535, 65535}},
                        {"totalGlobalMem", int64_t{80} << 30},
                        {"l2CacheSize", 50 << 20},
                        {"smClockRateKHz", 1980000},
                        {"memClockRateKHz", 2619000},
                        {"pciDeviceId", 0},
                        {"cudaDeviceId", 0},
                        {"isTccDriver", 0},
                        {"supportCoopLaunch", 1}}
      .dump();
}

// One rank's micro-batch.
struct Shape {
  const char* name;
  int64_t sequences, length, heads, kv_heads, head_size;
  int64_t window = 0;
};

constexpr Shape shapes[] = {{"GPT-2", 32, 1024, 12, 12, 64},
                            {"Mistral 7B", 1, 8192, 32, 8, 128, 4096},
                            {"Llama 3 8B", 1, 32768, 32, 8, 128},
                            {"a tensor rank of Llama 3 70B", 1, 8192, 8, 1, 128},
                            {"a tensor rank of the 530B model", 1, 2048, 16, 16, 160}};

// As the model lays it out, in the columns of one qkv matrix. Nothing reads the addresses.
AttentionBackward operation_of(const Shape& shape, std::span<const int64_t> documents) {
  const int64_t rows = shape.sequences * shape.length;
  const int64_t width = shape.heads * shape.head_size;
  const int64_t kv_width = shape.kv_heads * shape.head_size;
  auto* const nowhere = std::bit_cast<std::byte*>(uint64_t{1} << 59);
  const Tensor qkv = Tensor::dense(nowhere, DType::bf16, rows, width + 2 * kv_width);
  const Attention forward{
      .q = qkv.slice_cols(0, width),
      .k = qkv.slice_cols(width, kv_width),
      .v = qkv.slice_cols(width + kv_width, kv_width),
      .out = Tensor::dense(nowhere, DType::bf16, rows, width),
      .log_sum = Tensor::dense(nowhere, DType::fp32, shape.sequences * shape.heads, shape.length),
      .sequences = shape.sequences,
      .head_size = shape.head_size,
      .documents = documents,
      .window = shape.window};
  return {forward, forward.out, forward.q, forward.k, forward.v};
}

// In each sequence, one document is nearly as long as it can be.
std::vector<int64_t> documents_of(const Shape& shape) {
  std::vector<int64_t> starts;
  for (int64_t first = 0; first < shape.sequences * shape.length; first += shape.length) {
    starts.insert(starts.end(), {first, first + 100});
  }
  return starts;
}

class CudnnPlans : public ::testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    // Once it is loaded, it is the libcuda.so.1 that all others get.
    ASSERT_NE(dlopen(ABSENT_DRIVER, RTLD_NOW | RTLD_GLOBAL), nullptr) << dlerror();
    void* library = dlopen(CUDNN_PLUGIN, RTLD_NOW);
    ASSERT_NE(library, nullptr) << dlerror();
    auto* entry = reinterpret_cast<const Plugin* (*)(const char*)>(dlsym(library, "triax_plugin"));
    EXPECT_EQ(entry("another build"), nullptr);
    cudnn_ = static_cast<const CudnnPlugin*>(entry(plugin_stamp))
                 ->open_absent(GetParam(), properties_of(GetParam()));
  }

  void expect_plans(const Shape& shape, std::span<const int64_t> documents) {
    const std::string name = fmt::format("{} at {} tokens{}", shape.name, shape.length,
                                         documents.empty() ? "" : " in documents");
    SCOPED_TRACE(name);
    const DeviceTuning tuning = tuning_of_gpu(GetParam());
    const AttentionBackward op = operation_of(shape, documents);
    const cuda::AttentionCalls backward(op, *cudnn_, tuning);
    const bool has_plan = (documents.empty() || tuning.fuses_documents) &&
                          (shape.head_size <= 128 || GetParam() == 90);
    if (!has_plan) {
      EXPECT_THAT(backward.objection(), HasSubstr("cuDNN says")) << "so the planner is out of date";
      return fmt::print("{}: {}\n", name, backward.objection());
    }
    ASSERT_EQ(backward.objection(), "");
    const AttentionBackward forward{.forward = op.forward};
    EXPECT_EQ(cuda::AttentionCalls(forward, *cudnn_, tuning).objection(), "");
    const int64_t most =
        std::ranges::max(backward.parts(), {}, &cuda::AttentionPart::workspace_bytes)
            .workspace_bytes;
    EXPECT_LT(most,
              tuning.scratch_bytes({shape.length, shape.sequences * shape.heads, shape.head_size}));
    fmt::print("{}: {} calls, {} MiB\n", name, backward.parts().size(), most >> 20);
  }

  std::unique_ptr<FusedAttention> cudnn_;
};

INSTANTIATE_TEST_SUITE_P(Architectures, CudnnPlans, ::testing::Values(80, 90, 100, 120),
                         ::testing::PrintToStringParamName());

TEST_P(CudnnPlans, RealRunsTakeNoSlowKernelAndFitTheWorkspace) {
  for (const Shape& shape : shapes) {
    expect_plans(shape, {});
    expect_plans(shape, documents_of(shape));
  }
}

}  // namespace
}  // namespace triax::testing
