// What can be learnt of the real plug-ins without a GPU.
#include <dlfcn.h>

#include <cstdlib>

#include "app/cli/project.h"
#include "runtime/doctor/samples.h"
#include "runtime/gpu/gpus.h"
#include "runtime/plugins/interfaces.h"

namespace triax::testing {
namespace {

using namespace runtime;

using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::Not;

class RealPlugins : public ::testing::Test {
 protected:
  void SetUp() override {
    unsetenv("TRIAX_PLUGINS");
    setenv("CUDA_VISIBLE_DEVICES", "-1", 1);
  }
};

TEST_F(RealPlugins, AreNotNeededByTheProgram) {
  EXPECT_THAT(run_program({"ldd", triax_program()}).out,
              AllOf(HasSubstr("libc.so"), Not(HasSubstr("libcud")), Not(HasSubstr("libcublas")),
                    Not(HasSubstr("libnccl"))));
}

TEST_F(RealPlugins, SayWhyThereIsNoGpu) {
  SKIP_WITHOUT(real_plugin("cuda"));
  const Project project;
  const Outcome outcome = project.try_train("run", {"device=cuda"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, AnyOf(HasSubstr("no NVIDIA driver"), HasSubstr("no GPU is visible")));
  EXPECT_THAT(project.train("run").err, Not(HasSubstr("GPU")));

  setenv("TRIAX_PLUGINS", project.path().c_str(), 1);
  EXPECT_THAT(project.triax({"generate", "run", "--prompt", "a", "--device", "cuda"}).err,
              HasSubstr("triax was built without CUDA"));
}

TEST_F(RealPlugins, LoadForTheDoctor) {
  for (const char* name : {"cuda", "cudnn", "nccl"}) SKIP_WITHOUT(real_plugin(name));
  const Outcome outcome = run_program({triax_program(), "doctor"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("cuBLASLt"), Not(HasSubstr("none:")),
                                 HasSubstr("all-reduce"), HasSubstr("All results are right")));
}

// cuDNN's own front end judges the graphs, on the columns of a fused qkv matrix.
TEST_F(RealPlugins, DescribeAttentionThatCudnnAccepts) {
  SKIP_WITHOUT(real_plugin("cudnn"));
  void* library = dlopen(real_plugin("cudnn").c_str(), RTLD_NOW);
  ASSERT_NE(library, nullptr) << dlerror();
  auto* entry = reinterpret_cast<const Plugin* (*)(const char*)>(dlsym(library, "triax_plugin"));
  EXPECT_EQ(entry("another build"), nullptr);
  const auto& cudnn = *static_cast<const CudnnPlugin*>(entry(plugin_stamp));
  const auto objection = [&](const AttentionSizes& sizes, int architecture) {
    Operands make(DType::bf16, {.gap = 2 * sizes.kv_heads * sizes.head_size});
    return cudnn.objection(make_backward(make, make_attention(make, sizes)), architecture);
  };
  for (const int architecture : {80, 90}) {
    EXPECT_EQ(objection({2, 1024, 1024, 12, 12, 64}, architecture), std::nullopt);
    EXPECT_EQ(objection({1, 2048, 2048, 8, 2, 128}, architecture), std::nullopt);
    EXPECT_NE(objection({1, 64, 64, 1, 1, 12}, architecture), std::nullopt);
  }
}

}  // namespace
}  // namespace triax::testing
