#include "runtime/gpu/gpus.h"

#include <cstdlib>

#include "runtime/backends/conformance.h"
#include "runtime/plugins/plugins.h"

namespace triax::testing {

using namespace runtime;

Path emulated_plugin(const std::string& name) {
  return Path(TRIAX_BINARY_DIR) / "tests/emulated" / ("libtriax_" + name + ".so");
}

Path real_plugin(const std::string& name) {
  return Path(TRIAX_BINARY_DIR) / "lib/triax" / ("libtriax_" + name + ".so");
}

bool lacks_gpu() {
  setenv("TRIAX_PLUGINS", emulated_plugin("cuda").parent_path().c_str(), /*replace=*/0);
  return lacks(Path(std::getenv("TRIAX_PLUGINS")) / "libtriax_cuda.so");
}

bool is_emulated() { return cuda_plugin().plugin->find_gpus()[0].name == "emulated GPU"; }

std::shared_ptr<Device> first_gpu(bool with_cudnn) {
  if (cuda_plugin().plugin == nullptr) throw std::runtime_error(cuda_plugin().fault);
  if (with_cudnn && cudnn_plugin().plugin == nullptr)
    throw std::runtime_error(cudnn_plugin().fault);
  return cuda_plugin().plugin->open(0, with_cudnn ? cudnn_plugin().plugin : nullptr);
}

std::vector<Target> all_targets() {
  if (lacks_gpu()) return {};
  std::vector<Target> targets = {{"GPU", first_gpu(), BitsDependOn::addresses}};
  const std::string suite = ::testing::UnitTest::GetInstance()->current_test_suite()->name();
  if (suite.ends_with("AttentionConformance")) {
    targets.push_back({"GPU without cuDNN", first_gpu(false), BitsDependOn::shapes});
  }
  return targets;
}

}  // namespace triax::testing
