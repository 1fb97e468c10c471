#include "corpus/curate/worker_pool.h"

#include <algorithm>
#include <numeric>

#include "base/format.h"
#include "base/progress.h"

namespace triax::corpus::curate {
namespace {

constexpr std::chrono::milliseconds status_interval{200};

// This rank's streams. They go heaviest first, each to the rank that has least so far.
std::vector<size_t> assign_streams(const std::vector<int64_t>& weights,
                                   const runtime::Group& world) {
  std::vector<size_t> streams(weights.size());
  std::iota(streams.begin(), streams.end(), 0);
  std::ranges::stable_sort(streams, std::greater(), [&](size_t stream) { return weights[stream]; });
  std::vector<int64_t> loads(world.size());
  std::vector<size_t> own;
  for (const size_t stream : streams) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += weights[stream] + 1;
    if (lightest - loads.begin() == world.rank()) own.push_back(stream);
  }
  std::ranges::sort(own);
  return own;
}

}  // namespace

void WorkerPool::run(const std::string& label, const std::vector<int64_t>& weights,
                     const OpenStream& open) {
  const int64_t total = std::reduce(weights.begin(), weights.end());
  ProgressBar bar(label, total);
  LiveLine line;
  const Stopwatch elapsed;
  const std::vector<size_t> own = assign_streams(weights, world_);
  std::vector<int64_t> own_weights;
  own_weights.reserve(own.size());
  for (const size_t stream : own) own_weights.push_back(weights[stream]);
  ParallelMap map(
      own_weights, [&](size_t index) { return open(own[index]); }, threads_,
      memory_ / memory_per_batch_byte);
  while (true) {
    const bool has_ended = map.wait_for(status_interval);
    const std::exception_ptr failure = map.failure();
    const std::vector<double> sums = runtime::sum_over(
        world_, {has_ended ? 0. : 1., failure ? 1. : 0., static_cast<double>(map.progress())});
    if (sums[1] > 0) {
      runtime::together(world_, [&] {
        if (failure) std::rethrow_exception(failure);
      });
    }
    if (sums[0] == 0) return;
    if (world_.rank() != 0) continue;
    if (total > 0) bar.update(static_cast<int64_t>(sums[2]));
    if (total == 0) line.show(label + "  " + format_duration(elapsed.seconds()));
  }
}

void WorkerPool::run_each(const std::string& label, const std::vector<int64_t>& weights,
                          const std::function<void(size_t)>& work) {
  run(label, weights, [&](size_t index) {
    work(index);
    return nullptr;
  });
}

std::string WorkerPool::run_once(const std::string& label,
                                 const std::function<std::string()>& work) {
  std::string result;
  WorkerPool(world_, 1, memory_).run_each(label, {0}, [&](size_t) { result = work(); });
  return runtime::on_first_rank(world_, [&] { return std::move(result); });
}

}  // namespace triax::corpus::curate
