// Shares out independent dry runs among the cores.
#pragma once

#include <atomic>
#include <future>
#include <vector>

#include "base/machine.h"

namespace triax::train {

// Calls task(index) for each index below `count`, and rethrows what one throws.
template <typename Task>
void run_in_parallel(size_t count, const Task& task) {
  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> threads(std::min<size_t>(count, usable_cores()));
  for (std::future<void>& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      for (size_t index = next++; index < count; index = next++) task(index);
    });
  }
  for (std::future<void>& thread : threads) thread.get();
}

}  // namespace triax::train
