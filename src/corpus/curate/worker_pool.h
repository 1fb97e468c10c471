// Runs a pass on all threads of all ranks. The pass's streams are divided among the ranks, and each
// rank runs its own in a ParallelMap. Ranks share results through files. They exchange their status
// a few times a second, so only a rank that has frozen can reach the transport's deadline.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/parallel_map.h"
#include "runtime/comm/host.h"

namespace triax::corpus::curate {

// Working on a batch may take this many times its size.
constexpr int64_t memory_per_batch_byte = 12;
constexpr int64_t usual_batch_bytes = int64_t{1} << 18;

// Its calls are collective. If work fails on any rank, all ranks throw that error.
class WorkerPool {
 public:
  // `memory` is what the batches in flight may take together.
  WorkerPool(runtime::Group& world, int threads, int64_t memory)
      : world_(world), threads_(threads), memory_(memory) {}

  int threads() const { return threads_; }
  int64_t memory() const { return memory_; }

  // A stream's weight is the bytes that it reads.
  void run(const std::string& label, const std::vector<int64_t>& weights, const OpenStream& open);

  // Calls `work` on one thread for each index of `weights`.
  void run_each(const std::string& label, const std::vector<int64_t>& weights,
                const std::function<void(size_t)>& work);

  // Work for one thread of rank 0. Every rank gets its result.
  std::string run_once(const std::string& label, const std::function<std::string()>& work);

  // Brief work for one thread of every rank.
  void run_on_all(const std::function<void()>& work) { runtime::together(world_, work); }

 private:
  runtime::Group& world_;
  int threads_;
  int64_t memory_;
};

}  // namespace triax::corpus::curate
