#include "runtime/plugins/plugins.h"

#include <dlfcn.h>

#include <cstdlib>

namespace triax::runtime {

const Loaded<CudaPlugin>& cuda_plugin() {
  static const auto loaded = load_plugin<CudaPlugin>("cuda", "CUDA");
  return loaded;
}

const Loaded<CudnnPlugin>& cudnn_plugin() {
  static const auto loaded = load_plugin<CudnnPlugin>("cudnn", "cuDNN");
  return loaded;
}

const Loaded<NcclPlugin>& nccl_plugin() {
  static const auto loaded = load_plugin<NcclPlugin>("nccl", "NCCL");
  return loaded;
}

bool may_have_gpus() {
  if (named_plugin_folder() != nullptr) return true;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && (*visible == '\0' || *visible == '-')) return false;
  return dlopen("libcuda.so.1", RTLD_LAZY) != nullptr;
}

}  // namespace triax::runtime
