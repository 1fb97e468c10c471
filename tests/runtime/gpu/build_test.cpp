// What can be learnt of the real plug-ins without a GPU.
#include <cstdlib>

#include "app/cli/project.h"
#include "runtime/gpu/gpus.h"

namespace triax::testing {
namespace {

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

// An empty entry stands for the current folder.
TEST_F(RealPlugins, LookForLibrariesOnlyInNamedFolders) {
  for (const Path& file : {Path(triax_program()), real_plugin("cuda"), real_plugin("cudnn"),
                           real_plugin("nccl"), real_plugin("arrow")}) {
    SKIP_WITHOUT(file);
    EXPECT_THAT(
        run_program({"readelf", "-d", file}).out,
        AllOf(HasSubstr("NEEDED"), Not(::testing::ContainsRegex(R"(path: .*(\[:|::|:]))"))));
  }
}

}  // namespace
}  // namespace triax::testing
