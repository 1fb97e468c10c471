// Runs a kernel's blocks one after another, with a fiber for each thread.
//
// A warp runs as far as it can before the next begins, and the order of warps and lanes changes
// from block to block. So a missing barrier gives a wrong result.
#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <utility>

#include "runtime/gpu/emulator/emulator.h"

__thread uint3 threadIdx;
__thread uint3 blockIdx;
__thread uint3 blockDim;
__thread uint3 gridDim;

namespace triax::runtime::cuda {
constexpr size_t shared_memory_bytes = 228 << 10;
__thread float4 shared_memory[shared_memory_bytes / sizeof(float4)];
}  // namespace triax::runtime::cuda

namespace triax::emulator {
namespace {

namespace context = boost::context;

constexpr unsigned lanes = 32;
constexpr size_t usual_shared_bytes = 48 << 10;
constexpr size_t shared_margin = 1024;

enum class Pause { at_warp_barrier, at_block_barrier, finished };

class BlockRunner {
 public:
  static BlockRunner& of_this_thread() {
    thread_local BlockRunner runner;
    return runner;
  }

  void run(const std::function<void()>& body) {
    body_ = &body;
    while (threads_.size() < blockDim.x) add_thread();
    const unsigned warps = blockDim.x / lanes;
    for (unsigned finished = 0; finished < warps;) {
      outcome_ = std::exchange(vote_, false);
      for (unsigned warp = 0; warp < warps; ++warp) {
        finished += run_warp(in_turn(warp, warps)) == Pause::finished ? 1 : 0;
      }
      rule(finished == 0 || finished == warps, "all threads of a block reach its barriers");
    }
  }

  std::span<const uint64_t, lanes> sync_warp(uint64_t value) {
    offered_[threadIdx.x % lanes] = value;
    pause(Pause::at_warp_barrier);
    return exchanged_;
  }

  bool sync_block(bool vote) {
    vote_ = vote_ || vote;
    pause(Pause::at_block_barrier);
    return outcome_;
  }

 private:
  static unsigned in_turn(unsigned index, unsigned count) {
    return blockIdx.x % 2 == 0 ? count - 1 - index : index;
  }

  void add_thread() {
    threads_.emplace_back(std::allocator_arg, context::fixedsize_stack(64 << 10),
                          [this](context::fiber&& scheduler) -> context::fiber {
                            scheduler_ = std::move(scheduler);
                            while (true) {
                              (*body_)();
                              pause(Pause::finished);
                            }
                          });
  }

  void pause(Pause reason) {
    reason_ = reason;
    scheduler_ = std::move(scheduler_).resume();
  }

  Pause run_warp(unsigned warp) {
    while (true) {
      Pause first{};
      for (unsigned lane = 0; lane < lanes; ++lane) {
        threadIdx.x = warp * lanes + in_turn(lane, lanes);
        context::fiber& thread = threads_[threadIdx.x];
        thread = std::move(thread).resume();
        if (lane == 0) first = reason_;
        if (reason_ != first) rule(false, "all threads of a warp reach its shuffles and barriers");
      }
      if (first != Pause::at_warp_barrier) return first;
      exchanged_ = offered_;
    }
  }

  const std::function<void()>* body_ = nullptr;
  context::fiber scheduler_;
  std::deque<context::fiber> threads_;
  Pause reason_{};
  std::array<uint64_t, lanes> offered_{};
  std::array<uint64_t, lanes> exchanged_{};
  bool vote_ = false;
  bool outcome_ = false;
};

void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  gridDim = {config.gridDim.x, 1, 1};
  blockDim = {config.blockDim.x, 1, 1};
  auto* const shared = reinterpret_cast<unsigned char*>(runtime::cuda::shared_memory);
  unsigned char* const margin = shared + config.dynamicSmemBytes;
  for (unsigned left = gridDim.x; left > 0; --left) {
    blockIdx.x = left - 1;
    std::memset(shared, 0xff, config.dynamicSmemBytes + shared_margin);
    BlockRunner::of_this_thread().run(thread);
    rule(std::count(margin, margin + shared_margin, 0xff) == shared_margin,
         "a block writes only the shared memory that it asked for");
  }
}

// Only high bits change, so it does no harm where padding happens to complete an address.
void translate_addresses(std::span<std::byte> arguments) {
  for (void*& word :
       std::span(reinterpret_cast<void**>(arguments.data()), arguments.size() / sizeof(void*))) {
    word = translated(word);
  }
}

std::mutex allowances_mutex;
std::map<std::pair<int, const void*>, size_t> allowances;  // for each GPU and kernel

}  // namespace

std::span<const uint64_t, 32> sync_warp(unsigned mask, uint64_t value) {
  if (mask != 0xffffffffU) rule(false, "the emulator's warps act as a whole");
  return BlockRunner::of_this_thread().sync_warp(value);
}

bool sync_block(bool vote) { return BlockRunner::of_this_thread().sync_block(vote); }

cudaError_t allow_shared_memory(const void* kernel, int bytes) {
  if (bytes > shared_memory_of(selected_gpu())) return cudaErrorInvalidValue;
  const std::lock_guard lock(allowances_mutex);
  allowances[{selected_gpu(), kernel}] = bytes;
  return cudaSuccess;
}

cudaError_t start_kernel(const cudaLaunchConfig_t& config, const void* kernel,
                         std::span<std::byte> arguments, std::function<void()> thread) {
  const unsigned threads = config.blockDim.x;
  rule(config.gridDim.x > 0 && threads > 0 && threads <= 1024 && threads % lanes == 0,
       "a grid has blocks, of at most 32 whole warps");
  if (config.dynamicSmemBytes > usual_shared_bytes) {
    const std::lock_guard lock(allowances_mutex);
    rule(config.dynamicSmemBytes <= allowances[{selected_gpu(), kernel}],
         "more than 48 KiB of shared memory is asked for first");
  }
  translate_addresses(arguments);
  submit(config.stream, [config, thread = std::move(thread)] { run_grid(config, thread); });
  return cudaSuccess;
}

}  // namespace triax::emulator
