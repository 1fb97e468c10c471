#include "runtime/backends/cpu/thread_pool.h"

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

ThreadPool::ThreadPool(const Method& method, int threads)
    : method_(method), workers_(threads), threads_(threads) {
  for (int index = 0; index < threads; ++index) workers_[index].index = index;
}

}  // namespace triax::runtime::cpu
