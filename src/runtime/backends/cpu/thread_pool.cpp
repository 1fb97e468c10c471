#include "runtime/backends/cpu/thread_pool.h"

#include <omp.h>

#include <atomic>
#include <exception>

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

namespace triax::runtime::cpu {

#ifdef __x86_64__
FlushDenormals::FlushDenormals() : saved_(_mm_getcsr()) {
  _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
}
FlushDenormals::~FlushDenormals() { _mm_setcsr(saved_); }
#else
// Arm computes with denormals at full speed.
FlushDenormals::FlushDenormals() {}
FlushDenormals::~FlushDenormals() {}
#endif

ThreadPool::ThreadPool(const Method& method, int threads) : method_(method), workers_(threads) {
  for (int index = 0; index < threads; ++index) workers_[index].index = index;
}

void ThreadPool::for_each_in_parallel(int64_t count,
                                      const std::function<void(int64_t, Worker&)>& task) {
  std::atomic<int64_t> next = 0;
  std::exception_ptr failure;
  // Always the whole pool: OpenMP ends the threads that a smaller region leaves out.
#pragma omp parallel num_threads(workers_.size())
  {
    const FlushDenormals flush;
    Worker& worker = workers_[omp_get_thread_num()];
    try {
      for (int64_t index = next++; index < count; index = next++) task(index, worker);
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace triax::runtime::cpu
