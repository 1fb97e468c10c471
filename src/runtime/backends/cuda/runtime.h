// Error checks and owners for the CUDA runtime's handles. All GPU plug-ins use them.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>

namespace triax::runtime::cuda {

// Throws an Error that says what failed while `doing` what.
void check(cudaError_t status, const char* doing);

// Throws an InputError unless the job keeps a limit of this back end.
void require(bool holds, const char* limit);

template <auto destroy>
struct Destroy {
  template <typename T>
  void operator()(T* handle) const {
    destroy(handle);
  }
};

template <typename Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<destroy>>;

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;
using OwnedEvent = Owned<cudaEvent_t, cudaEventDestroy>;

// The calling thread's later calls go to this GPU.
void select_gpu(int index);

// On the selected GPU. An urgent stream's blocks start before those of other streams.
OwnedStream make_stream(bool is_urgent = false);

// An event that completes when `stream` has done what it has been given so far.
OwnedEvent record_event(cudaStream_t stream);

}  // namespace triax::runtime::cuda
