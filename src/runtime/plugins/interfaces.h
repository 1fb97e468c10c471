// What the program and its GPU plug-ins know of each other. NVIDIA's libraries are linked only to
// the plug-ins, so a command that uses no GPU neither loads nor needs them.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/plugin.h"
#include "runtime/comm/group.h"
#include "runtime/device/device.h"

namespace triax::runtime {

// The oldest compute capability that the kernels are built for: Ampere's 8.0.
constexpr int oldest_architecture = 80;

struct GpuInfo {
  std::string name;
  std::string uuid;
  int architecture = 0;  // 90 for compute capability 9.0
  int64_t bytes = 0;
};

// Causal attention with as many keys as queries and no other bounds, on one stream. Matrices are
// bf16 with rows aligned to 16 bytes, and log_sum is dense.
class FusedAttention {
 public:
  virtual ~FusedAttention() = default;

  // Absent if the library has no kernel for this shape on this GPU.
  virtual std::optional<int64_t> workspace_bytes(const Attention& op) = 0;
  virtual std::optional<int64_t> workspace_bytes(const AttentionBackward& op) = 0;

  virtual void run(const Attention& op, void* workspace) = 0;
  virtual void run(const AttentionBackward& op, void* workspace) = 0;
};

class CudnnPlugin : public Plugin {
 public:
  // `stream` is a cudaStream_t of that GPU.
  virtual std::unique_ptr<FusedAttention> open(int gpu, void* stream) const = 0;

  // Why cuDNN's rules exclude either pass on this architecture, if they do. It needs no GPU.
  virtual std::optional<std::string> objection(const AttentionBackward& op,
                                               int architecture) const = 0;
};

class CudaPlugin : public Plugin {
 public:
  // Those that are visible, at least one. Otherwise it throws an Error that gives the cause.
  virtual std::vector<GpuInfo> find_gpus() const = 0;

  // Lets the first `count` GPUs use each other's memory, and gives whether they can.
  virtual bool connect(int count) const = 0;

  // `cudnn` may be null.
  virtual std::unique_ptr<Device> open(int gpu, const CudnnPlugin* cudnn) const = 0;
};

class NcclPlugin : public Plugin {
 public:
  // Collective. A group of the ranks of `host` that moves tensors with NCCL, and bytes with `host`,
  // which must outlive it. Each rank is a process with a GPU of its own.
  //
  // A GPU that waits for a lost rank cannot be interrupted. So a stall or a network error prints
  // its message and ends the process with status 1, upon which the launcher ends the others.
  virtual std::unique_ptr<Group> connect(Group& host, int gpu, double timeout_seconds) const = 0;
};

}  // namespace triax::runtime
