// The CUDA plug-in: finds GPUs, and opens them as devices.
#include <cublasLt.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "runtime/backends/cuda/runtime.h"
#include "runtime/backends/cuda/stream.h"
#include "runtime/plugins/interfaces.h"

namespace triax::runtime::cuda {
namespace {

// Left free beside the ranks' blocks and scratch, for what the libraries load and connect on first
// use.
constexpr int64_t headroom = int64_t{1} << 30;

std::string cuda_version(int number) {
  return fmt::format("{}.{}", number / 1000, number % 1000 / 10);
}

cudaDeviceProp properties_of(int index) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "asking about a GPU");
  return properties;
}

GpuInfo describe_gpu(int index) {
  const cudaDeviceProp properties = properties_of(index);
  GpuInfo gpu{.name = properties.name,
              .architecture = properties.major * 10 + properties.minor,
              .bytes = static_cast<int64_t>(properties.totalGlobalMem)};
  for (const char byte : properties.uuid.bytes) {
    gpu.uuid += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  }
  return gpu;
}

class GpuDevice final : public Device {
 public:
  GpuDevice(int index, const CudnnPlugin* cudnn) {
    const cudaDeviceProp properties = properties_of(index);
    gpu_ = {index, properties.multiProcessorCount,
            tuning_of_gpu(properties.major * 10 + properties.minor), cudnn};
    // The gradient of wider heads has tiles of 140 KiB.
    if (properties.sharedMemPerBlockOptin < 144 << 10) gpu_.tuning.widest_head = 128;
  }

  Memory allocate(int64_t bytes) override {
    select_gpu(gpu_.index);
    void* start = nullptr;
    const int64_t size = std::max<int64_t>(bytes, 1);
    const std::string doing = fmt::format("reserving {} on GPU {}", format_bytes(size), gpu_.index);
    check(cudaMalloc(&start, size), doing.c_str());
    Memory memory(static_cast<std::byte*>(start), [index = gpu_.index](std::byte* address) {
      cudaSetDevice(index);
      cudaDeviceSynchronize();  // queued work may still use it
      cudaFree(address);
    });
    const OwnedStream stream = make_stream();
    check(cudaMemsetAsync(start, 0, size, stream.get()), doing.c_str());
    check(cudaStreamSynchronize(stream.get()), doing.c_str());
    return memory;
  }

  std::unique_ptr<Stream> open_stream(int) override { return open_gpu_stream(gpu_); }

  bool prefers_bf16() const override { return true; }

  DeviceTuning tuning() const override { return gpu_.tuning; }

  std::optional<MemoryPool> own_memory() const override {
    select_gpu(gpu_.index);
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "asking about free memory");
    return MemoryPool{fmt::format("GPU {}", gpu_.index), describe_gpu(gpu_.index).uuid,
                      std::max<int64_t>(0, static_cast<int64_t>(free) - headroom)};
  }

 private:
  Gpu gpu_;
};

class Cuda final : public CudaPlugin {
 public:
  std::string version() const override {
    const size_t blas = cublasLtGetVersion();
    int driver = 0;
    cudaDriverGetVersion(&driver);
    return fmt::format("runtime {}, cuBLASLt {}.{}.{}, {}", cuda_version(CUDART_VERSION),
                       blas / 10000, blas / 100 % 100, blas % 100,
                       driver == 0 ? "no driver" : "driver for " + cuda_version(driver));
  }

  std::vector<GpuInfo> find_gpus() const override {
    int driver = 0;
    cudaDriverGetVersion(&driver);
    if (driver == 0) throw Error("no NVIDIA driver is installed");
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorInsufficientDriver) {
      throw Error("the NVIDIA driver is for CUDA {}, and this build needs {}", cuda_version(driver),
                  cuda_version(CUDART_VERSION / 1000 * 1000));
    }
    if (status == cudaErrorNoDevice) throw Error("no GPU is visible; see CUDA_VISIBLE_DEVICES");
    check(status, "looking for GPUs");
    std::vector<GpuInfo> gpus;
    gpus.reserve(count);
    for (int index = 0; index < count; ++index) gpus.push_back(describe_gpu(index));
    return gpus;
  }

  bool connect(int count) const override {
    for (int pair = 0; pair < count * count; ++pair) {
      const int own = pair / count;
      const int peer = pair % count;
      if (own == peer) continue;
      int reaches = 0;
      check(cudaDeviceCanAccessPeer(&reaches, own, peer), "connecting GPUs");
      if (reaches == 0) return false;
      select_gpu(own);
      const cudaError_t status = cudaDeviceEnablePeerAccess(peer, 0);
      cudaGetLastError();
      if (status != cudaSuccess && status != cudaErrorPeerAccessAlreadyEnabled) return false;
    }
    return true;
  }

  std::unique_ptr<Device> open(int gpu, const CudnnPlugin* cudnn) const override {
    return std::make_unique<GpuDevice>(gpu, cudnn);
  }
};

}  // namespace
}  // namespace triax::runtime::cuda

TRIAX_EXPORT_PLUGIN(triax::runtime::cuda::Cuda)
