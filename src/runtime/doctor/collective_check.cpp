#include <algorithm>
#include <functional>

#include "base/arithmetic.h"
#include "base/progress.h"
#include "runtime/comm/host.h"
#include "runtime/doctor/checks.h"

namespace triax::runtime {
namespace {

// Small whole numbers, whose sums are exact in any order.
float test_value(int rank, int64_t index) {
  return static_cast<float>(index % 251 + 3 * (rank % 997));
}

// A way to communicate, and the values that it must leave in a range of the result.
struct Pattern {
  std::string name;
  std::function<void()> call;
  Tensor result;
  Range checked;
  std::function<float(int64_t)> wanted;
};

class CollectiveBench {
 public:
  CollectiveBench(Group& group, Device& device, int64_t bytes)
      : group_(group),
        count_(round_up(bytes / 4, group.size())),
        memory_(device.allocate(2 * count_ * 4)),
        stream_(device.open_stream(1)),
        own_(Tensor::dense(memory_.get(), DType::fp32, 1, count_)),
        received_(Tensor::dense(memory_.get() + count_ * 4, DType::fp32, 1, count_)) {}

  std::vector<Pattern> patterns() {
    using enum Collective::Kind;
    const int ranks = group_.size();
    const int next = (group_.rank() + 1) % ranks;
    const int previous = (group_.rank() + ranks - 1) % ranks;
    float offsets = 0;
    for (int rank = 0; rank < ranks; ++rank) offsets += test_value(rank, 0);
    const auto sum = [=](int64_t i) {
      return test_value(0, i) * static_cast<float>(ranks) + offsets;
    };
    const auto collective = [this](Collective::Kind kind) {
      return [this, kind] { group_.run({kind, {own_}}, *stream_); };
    };
    const auto ring = [=, this] {
      using enum Message::Direction;
      group_.exchange({{send, next, own_}, {receive, previous, received_}}, *stream_).wait();
    };
    const Range all{0, count_};
    const int64_t part = count_ / ranks;
    return {{"all-reduce", collective(all_reduce), own_, all, sum},
            {"reduce-scatter", collective(reduce_scatter), own_,
             even_part(count_, ranks, group_.rank()), sum},
            {"all-gather", collective(all_gather), own_, all,
             [=](int64_t i) { return test_value(static_cast<int>(i / part), i); }},
            {"send round a ring", ring, received_, all,
             [=](int64_t i) { return test_value(previous, i); }}};
  }

  CollectiveTiming measure(const Pattern& pattern, int calls) {
    const bool is_right = gives_right_values(pattern);
    stream_->run(Zero{own_});
    stream_->synchronize();
    group_.gather_bytes({});
    const Stopwatch clock;
    for (int call = 0; call < calls; ++call) pattern.call();
    stream_->synchronize();
    const double seconds = clock.seconds() / std::max(calls, 1);
    return {pattern.name, own_.bytes(), std::ranges::max(concatenate_over(group_, {seconds})),
            sum_over(group_, {is_right ? 0.0 : 1.0})[0] == 0};
  }

 private:
  bool gives_right_values(const Pattern& pattern) {
    std::vector<float> values(count_);
    for (int64_t i = 0; i < count_; ++i) values[i] = test_value(group_.rank(), i);
    stream_->upload(values.data(), own_);
    pattern.call();
    stream_->download(pattern.result, values.data());
    for (int64_t i = pattern.checked.begin; i < pattern.checked.end; ++i) {
      if (values[i] != pattern.wanted(i)) return false;
    }
    return true;
  }

  Group& group_;
  int64_t count_;
  Memory memory_;
  std::unique_ptr<Stream> stream_;
  Tensor own_;
  Tensor received_;
};

}  // namespace

std::vector<CollectiveTiming> check_collectives(Group& group, Device& device,
                                                const std::vector<int64_t>& sizes, int calls) {
  std::vector<CollectiveTiming> timings;
  if (group.size() == 1) return timings;
  for (const int64_t bytes : sizes) {
    CollectiveBench bench(group, device, bytes);
    for (const Pattern& pattern : bench.patterns()) {
      timings.push_back(bench.measure(pattern, calls));
    }
  }
  return timings;
}

}  // namespace triax::runtime
