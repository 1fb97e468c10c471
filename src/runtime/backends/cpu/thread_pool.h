// The threads that serve one stream, and what each of them owns.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/backends/cpu/fork_join.h"
#include "runtime/backends/cpu/kernels.h"
#include "runtime/backends/cpu/memory.h"
#include "runtime/backends/cpu/packed/kernels.h"

namespace triax::runtime::cpu {

// The kernels that a device has chosen for its processor.
struct Method {
  const Kernels* kernels = nullptr;
  const IntegerKernels* integer = nullptr;        // null without vectors
  const packed::PackedKernels* packed = nullptr;  // null without bf16 instructions
  packed::Unit unit = packed::Unit::vectors;
  bool uses_int16 = false;  // for the products of bf16 operands

  // AMX's bf16 is faster than the vectors' int8.
  bool uses_int8() const {
    return integer != nullptr && integer->multiply_in_int8 != nullptr &&
           unit != packed::Unit::tiles;
  }
};

struct Worker {
  int index = 0;
  Scratch panels;   // a product's packed operands
  Scratch staging;  // a product's fp32 result, before it is rounded
  Scratch tiles;    // attention's buffers
};

// Within its scope this thread treats denormal numbers as zero. They are far too small to matter to
// training, and some processors take a hundred times longer over them.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  [[maybe_unused]] unsigned saved_ = 0;
};

class ThreadPool {
 public:
  ThreadPool(const Method& method, int threads);

  const Method& method() const { return method_; }
  const Kernels& kernels() const { return *method_.kernels; }
  Worker& main_worker() { return workers_.front(); }

  // Sums of parts of an input, which any thread may write.
  Scratch& partial_sums() { return partial_sums_; }

  // How many threads to use: all, or 1 for work that takes less time than waking the others. `work`
  // is in elements streamed through a simple kernel.
  int threads_for(int64_t work) const {
    return work < (1 << 15) ? 1 : static_cast<int>(workers_.size());
  }

  // Calls task(index, worker) for each index below `count`; free threads take the lowest one left.
  // `threads` comes from threads_for().
  template <typename Task>
  void for_each(int threads, int64_t count, const Task& task) {
    if (threads > 1 && count > 1) {
      threads_.run(count, [&](int64_t index, int thread) {
        const FlushDenormals flush;
        task(index, workers_[thread]);
      });
    } else {
      for (int64_t index = 0; index < count; ++index) task(index, main_worker());
    }
  }

 private:
  Method method_;
  std::vector<Worker> workers_;
  Scratch partial_sums_;
  ForkJoin threads_;
};

}  // namespace triax::runtime::cpu
