// The threads and trace transports, and the checked wrapper.
#include "runtime/transports/threads/threads.h"

#include <gtest/gtest-spi.h>

#include <array>
#include <chrono>
#include <cmath>
#include <thread>

#include "base/error.h"
#include "runtime/backends/reference/reference.h"
#include "runtime/transports/checked_group.h"
#include "runtime/transports/scenarios.h"
#include "runtime/transports/trace/trace.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using namespace runtime;

using RankBody = std::function<void(Group& world, Stream& stream)>;

void on_threads(int ranks, const RankBody& body, double timeout_seconds = 120) {
  const auto device = make_reference_device();
  run_thread_ranks(ranks, *device, timeout_seconds,
                   [&](Group& world) { body(world, *device->open_stream(1)); });
}

void provoke_threads(const std::string& fault, double timeout_seconds = 120,
                     const std::function<void()>& freeze = {}) {
  const auto device = make_reference_device();
  run_thread_ranks(3, *device, timeout_seconds,
                   [&](Group& world) { provoke(fault, world, *device, freeze); });
}

auto fails_with(const std::string& text) {
  return ::testing::ThrowsMessage<Error>(HasSubstr(text));
}

class ThreadRanks : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Sizes, ThreadRanks, ::testing::Range(1, 5));

TEST_P(ThreadRanks, KeepTheContract) {
  const TemporaryFolder folder;
  const auto device = make_reference_device();
  run_thread_ranks(GetParam(), *device, 120,
                   [&](Group& world) { check_contract(world, *device, folder.path()); });
}

TEST(Threads, SixteenRanksStayInStep) {
  on_threads(16, [](Group& world, Stream& stream) {
    const auto checked = make_checked_group(world, 1);
    const auto rows = checked->split(world.rank() / 4, world.rank(), "row");
    const auto columns = checked->split(world.rank() % 4, world.rank(), "column");
    for (int step = 0; step < 100; ++step) {
      float value = world.rank() + step;
      const Collective sum{Collective::Kind::all_reduce,
                           {Tensor::dense(&value, DType::fp32, 1, 1)}};
      rows->run(sum, stream);
      columns->start(sum, stream).wait();
      ASSERT_EQ(value, 120 + 16 * step);
    }
  });
}

TEST(Threads, AnErrorOnAllRanksKeepsItsType) {
  EXPECT_EQ(refusal([] { provoke_threads("refusal"); }), "rank 1 dislikes its input");
}

TEST(Threads, OneRanksErrorWakesTheOthersAndIsTheOneReported) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    EXPECT_EQ(refusal([] { provoke_threads("lone_failure", 1e6); }), "the disk is full");
  }
}

TEST(Threads, DroppingAnUnfinishedEventEndsTheJob) {
  EXPECT_THAT([] { provoke_threads("abandonment"); }, fails_with("rank 1 abandoned"));
}

TEST(Threads, CallsThatDoNotMatchAreRefused) {
  EXPECT_THAT([] { provoke_threads("message_size"); },
              fails_with("rank 0 sent 9 fp32 values in the data group where rank 2 expected 10"));
  EXPECT_THAT([] { provoke_threads("collective_size"); }, fails_with("disagree"));
}

TEST(Threads, AStalledRankIsNamedThroughTheRankThatWaitsForIt) {
  const auto stall = [] { std::this_thread::sleep_for(std::chrono::seconds(6)); };
  EXPECT_THAT([&] { provoke_threads("freeze", 2, stall); },
              fails_with("rank 2 has not communicated since a gathering of bytes of the world "
                         "group; rank "));
}

TEST(Threads, ADeadlockIsDescribed) {
  EXPECT_THAT([] { provoke_threads("deadlock", 1); },
              fails_with("ranks wait for each other: rank 0 in an exchange of the data group"));
}

TEST(Threads, ARankThatNeverReturnsEndsTheProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto hang = [] { std::this_thread::sleep_for(std::chrono::hours(1)); };
  EXPECT_EXIT(provoke_threads("freeze", 1, hang), ::testing::ExitedWithCode(1),
              "rank 2 has not communicated");
}

TEST(TraceGroup, TouchesNoTensor) {
  const auto group = make_trace_group(1, 4);
  const auto stream = make_reference_device()->open_stream(1);
  const Tensor absent = Tensor::dense(nullptr, DType::fp32, 10, 100);
  group->run({Collective::Kind::all_reduce, {absent}}, *stream);
  group->start({Collective::Kind::all_gather, {absent}}, *stream).wait();
  group
      ->exchange({{Message::Direction::send, 2, absent}, {Message::Direction::receive, 0, absent}},
                 *stream)
      .wait();
  EXPECT_EQ(group->gather_bytes("ab"), std::vector<std::string>(4, "ab"));
}

TEST(CheckedGroup, KeepsTheContract) {
  const TemporaryFolder folder;
  const auto device = make_reference_device();
  run_thread_ranks(2, *device, 120, [&](Group& world) {
    check_contract(*make_checked_group(world, 1), *device, folder.path());
  });
}

TEST(CheckedGroup, PoisonsWhatAReduceScatterLeavesUndefined) {
  on_threads(2, [](Group& world, Stream& stream) {
    std::array<float, 2> values{1, 1};
    make_checked_group(world, 1)->run(
        {Collective::Kind::reduce_scatter, {Tensor::dense(values.data(), DType::fp32, 1, 2)}},
        stream);
    EXPECT_EQ(values[world.rank()], 2);
    EXPECT_TRUE(std::isnan(values[1 - world.rank()]));
  });
}

TEST(CheckedGroup, NoticesRanksThatOrderTheirCallsDifferently) {
  const RankBody body = [](Group& world, Stream& stream) {
    const auto group = make_checked_group(world, 1);
    if (world.rank() == 0) group->gather_bytes({});
    Event event = group->start({Collective::Kind::all_reduce, {}}, stream);
    if (world.rank() == 1) group->gather_bytes({});
    event.wait();
  };
  EXPECT_THAT([&] { on_threads(2, body); }, fails_with("the same collective calls"));
}

TEST(CheckedGroup, NoticesEventsThatAreMisused) {
  const auto inner = make_trace_group(0, 2);
  const auto group = make_checked_group(*inner, 1);
  const auto stream = make_reference_device()->open_stream(1);
  float value = 1;
  const Message message{Message::Direction::send, 1, Tensor::dense(&value, DType::fp32, 1, 1)};
  EXPECT_NONFATAL_FAILURE(static_cast<void>(group->exchange({message}, *stream)), "never waited");
  Event event = group->exchange({message}, *stream);
  value = 2;
  EXPECT_THAT([&] { event.wait(); }, fails_with("left alone until its wait"));
}

}  // namespace
}  // namespace triax::testing
