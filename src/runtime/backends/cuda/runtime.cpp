#include "runtime/backends/cuda/runtime.h"

#include "base/error.h"

namespace triax::runtime::cuda {

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the libraries would find it there, and take it for their own
  throw Error("CUDA failed while {}: {}", doing, cudaGetErrorString(status));
}

void require(bool holds, const char* limit) {
  if (!holds) throw InputError("the CUDA back end needs {}; use the CPU", limit);
}

void select_gpu(int index) { check(cudaSetDevice(index), "selecting a GPU"); }

OwnedStream make_stream(bool is_urgent) {
  int usual = 0;
  int urgent = 0;
  check(cudaDeviceGetStreamPriorityRange(&usual, &urgent), "making a stream");
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, is_urgent ? urgent : usual),
        "making a stream");
  return OwnedStream(stream);
}

OwnedEvent record_event(cudaStream_t stream) {
  cudaEvent_t handle = nullptr;
  check(cudaEventCreateWithFlags(&handle, cudaEventDisableTiming), "making an event");
  OwnedEvent event(handle);
  check(cudaEventRecord(handle, stream), "recording an event");
  return event;
}

}  // namespace triax::runtime::cuda
