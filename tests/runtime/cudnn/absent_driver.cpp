// As much of NVIDIA's driver as cuDNN needs in order to plan. It pretends to load kernels, and has
// no GPU. Arguments that are not used are left out, which the C calling convention allows.

namespace {

constexpr int success = 0;
constexpr int no_device = 100;  // CUDA_ERROR_NO_DEVICE

int give_handle(void** handle) {
  static int something = 0;
  *handle = &something;
  return success;
}

int give_text(const char** text) {
  *text = "no GPU";
  return success;
}

}  // namespace

#define TRIAX_ANSWER(function, status) \
  int function() { return status; }

extern "C" {

int cuLibraryLoadData(void** library) { return give_handle(library); }
int cuLibraryGetKernel(void** kernel) { return give_handle(kernel); }
int cuGetErrorName(int /*error*/, const char** text) { return give_text(text); }
int cuGetErrorString(int /*error*/, const char** text) { return give_text(text); }

TRIAX_ANSWER(cuLibraryUnload, success)
TRIAX_ANSWER(cuKernelSetAttribute, success)
TRIAX_ANSWER(cuCtxGetCurrent, no_device)
TRIAX_ANSWER(cuCtxGetLimit, no_device)
TRIAX_ANSWER(cuCtxPopCurrent, no_device)
TRIAX_ANSWER(cuCtxPushCurrent, no_device)
TRIAX_ANSWER(cuDeviceGet, no_device)
TRIAX_ANSWER(cuDeviceGetCount, no_device)
TRIAX_ANSWER(cuDriverGetVersion, no_device)
TRIAX_ANSWER(cuKernelGetAttribute, no_device)
TRIAX_ANSWER(cuLaunchCooperativeKernel, no_device)
TRIAX_ANSWER(cuLaunchKernel, no_device)
TRIAX_ANSWER(cuLaunchKernelEx, no_device)
TRIAX_ANSWER(cuLibraryLoadFromFile, no_device)
TRIAX_ANSWER(cuLinkAddData, no_device)
TRIAX_ANSWER(cuLinkComplete, no_device)
TRIAX_ANSWER(cuLinkCreate, no_device)
TRIAX_ANSWER(cuLinkDestroy, no_device)
TRIAX_ANSWER(cuOccupancyMaxPotentialClusterSize, no_device)
TRIAX_ANSWER(cuStreamGetCtx, no_device)
}
