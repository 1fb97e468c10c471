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

// Transfers beside products get at most this many multiprocessors, which the products leave free.
// On Hopper a product that expected them all would need a second wave, and twice the time.
constexpr int transfer_processors = 16;

// Causal attention within each sequence, or its gradient. Matrices are bf16 with rows aligned to 16
// bytes, and log_sum is dense.
struct FusedCall {
  enum Operand { q, k, v, out, log_sum, d_out, d_q, d_k, d_v };

  std::vector<Tensor> operands;  // the forward pass has the first five
  int64_t sequences = 0;
  int64_t length = 0;
  int64_t head_size = 0;
  int64_t scalar = 0;  // scores are divided by its square root
  int64_t window = 0;  // as in Attention, and below `length`

  // In the ragged layout, sequences are documents of at most `length` rows, and log_sum is
  // [rows, heads]. None is empty.
  bool is_ragged = false;
  Tensor lengths;  // int32, [1, sequences]
  // A row for each operand, with int64 values: the element at which each document starts, and that
  // at which the last ends.
  Tensor offsets;

  bool is_backward() const { return operands.size() > d_out; }
  int64_t heads() const { return operands[q].cols / head_size; }
};

// On one stream.
class FusedAttention {
 public:
  struct Offer {
    int64_t workspace_bytes = 0;
    std::string objection;  // why the library has no kernel for the call on this GPU, if so
  };

  virtual ~FusedAttention() = default;

  // It looks only at shapes and strides.
  virtual Offer plan(const FusedCall& call) = 0;
  virtual void run(const FusedCall& call, void* workspace) = 0;
};

class CudnnPlugin : public Plugin {
 public:
  // `stream` is a cudaStream_t of that GPU.
  virtual std::unique_ptr<FusedAttention> open(int gpu, void* stream) const = 0;

  // It only plans, for an absent GPU that `properties` describes in cuDNN's JSON.
  virtual std::unique_ptr<FusedAttention> open_absent(int architecture,
                                                      const std::string& properties) const = 0;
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
