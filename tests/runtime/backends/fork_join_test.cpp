#include "runtime/backends/cpu/fork_join.h"

#include <gtest/gtest.h>

#include <latch>
#include <stdexcept>

namespace triax::runtime::cpu {
namespace {

TEST(ForkJoin, RunsEachTaskOnceAndPassesOnErrors) {
  ForkJoin threads(4);
  for (int round = 0; round < 3000; ++round) {
    std::vector<int> runs(1 + round % 9);
    threads.run(std::ssize(runs), [&](int64_t index, int thread) { runs[index] += thread < 4; });
    ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
  }
  EXPECT_THROW(threads.run(8, [](int64_t, int) { throw std::runtime_error("failed"); }),
               std::runtime_error);
  EXPECT_NO_THROW(threads.run(8, [](int64_t, int) {}));
}

TEST(ForkJoin, AStalledHelperHoldsUpOnlyItsOwnTask) {
  ForkJoin threads(2);
  std::latch helper_has_begun(1);
  std::latch others_are_done(9);
  std::atomic<bool> is_first = true;
  threads.run(10, [&](int64_t, int thread) {
    if (thread == 1 && is_first.exchange(false)) {
      helper_has_begun.count_down();
      return others_are_done.wait();
    }
    helper_has_begun.wait();
    EXPECT_EQ(thread, 0);
    others_are_done.count_down();
  });
}

}  // namespace
}  // namespace triax::runtime::cpu
