// Loads the GPU plug-ins.
#pragma once

#include "runtime/plugins/interfaces.h"

namespace triax::runtime {

// Each is tried once, and stays until the process ends.
const Loaded<CudaPlugin>& cuda_plugin();
const Loaded<CudnnPlugin>& cudnn_plugin();
const Loaded<NcclPlugin>& nccl_plugin();

// False where loading the plug-ins would only cost time, since the machine has no NVIDIA driver
// or the user has hidden all GPUs.
bool may_have_gpus();

}  // namespace triax::runtime
