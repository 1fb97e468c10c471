// The GPUs of these tests: the emulator's, unless TRIAX_PLUGINS names other plug-ins.
#pragma once

#include <memory>

#include "runtime/device/device.h"
#include "support/support.h"

namespace triax::testing {

Path emulated_plugin(const std::string& name);
Path real_plugin(const std::string& name);

// The first GPU, with or without cuDNN.
std::shared_ptr<runtime::Device> first_gpu(bool with_cudnn = true);

bool is_emulated();

// Whether there is no plug-in to open it with. Under CI, that also fails the test.
bool lacks_gpu();

}  // namespace triax::testing
