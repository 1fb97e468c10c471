#include "train/config/training_schedule.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <set>

#include "train/loop/spike_guard.h"

namespace triax {
namespace {

using namespace train;

constexpr int64_t billion = 1'000'000'000;
using Unit = Milestone::Unit;

TrainingSchedule papers_schedule() {
  const TrainConfig train{.length = {Unit::tokens, 270 * billion},
                          .sequence_length = 2048,
                          .global_batch = 1920,
                          .batch_ramp = BatchRamp{32, 32, 12 * billion}};
  const LrConfig lr{.peak = 5e-5,
                    .least = 5e-6,
                    .warmup_end = Milestone{Unit::tokens, billion},
                    .decay_end = Milestone{Unit::tokens, 340 * billion}};
  return {train, lr, 0, {}};
}

TEST(TrainingSchedule, FollowsThePapersRamp) {
  const TrainingSchedule schedule = papers_schedule();
  EXPECT_EQ(schedule.batch_size(0), 32);
  EXPECT_EQ(schedule.batch_size(6 * billion), 32 + 29 * 32);
  EXPECT_EQ(schedule.batch_size(12 * billion - 1), 1888);
  EXPECT_EQ(schedule.batch_size(12 * billion), 1920);
  EXPECT_EQ(schedule.batch_sizes({}).size(), 60);
  EXPECT_GE(schedule.end().tokens, 270 * billion);
  EXPECT_LT(schedule.end().tokens, 270 * billion + 1920 * 2048);
}

TEST(TrainingSchedule, FollowsThePapersLearningRate) {
  const TrainingSchedule schedule = papers_schedule();
  EXPECT_DOUBLE_EQ(schedule.lr(billion / 4), 1.25e-5);
  EXPECT_DOUBLE_EQ(schedule.lr(billion), 5e-5);
  EXPECT_NEAR(schedule.lr(114 * billion), 5e-6 + 0.75 * 4.5e-5, 1e-18);  // a third of the decay
  EXPECT_DOUBLE_EQ(schedule.lr(340 * billion), 5e-6);
  EXPECT_DOUBLE_EQ(schedule.lr(400 * billion), 5e-6);
}

TEST(TrainingSchedule, OtherSchedules) {
  const auto rate = [](LrConfig::Kind kind, int64_t step) {
    const TrainConfig train{.length = {Unit::steps, 1000}, .sequence_length = 2, .global_batch = 5};
    return TrainingSchedule(train, {.kind = kind, .peak = 1, .least = 0.1}, 0, {}).lr(10 * step);
  };
  using enum LrConfig::Kind;
  EXPECT_DOUBLE_EQ(rate(constant, 1), 0.1);  // the warm-up is 1% of the run
  EXPECT_DOUBLE_EQ(rate(constant, 1000), 1);
  EXPECT_DOUBLE_EQ(rate(linear, 505), 0.55);
  EXPECT_DOUBLE_EQ(rate(wsd, 900), 1);
  EXPECT_DOUBLE_EQ(rate(wsd, 950), 0.55);
  EXPECT_DOUBLE_EQ(rate(wsd, 1000), 0.1);
}

TEST(TrainingSchedule, EpochsEndWithTheStepThatCompletesThem) {
  const TrainConfig train{.epochs = 2.5, .sequence_length = 10, .global_batch = 4};
  EXPECT_EQ(TrainingSchedule(train, {}, 1000, {}).end(), (Progress{63, 2520}));
}

TEST(TrainingSchedule, AChangedBatchCountsFromItsAnchor) {
  const TrainConfig train{.length = {Unit::steps, 100}, .sequence_length = 1, .global_batch = 8};
  const TrainingSchedule schedule(train, {.peak = 1, .warmup_end = Milestone{Unit::steps, 10}}, 0,
                                  {40, 160});
  EXPECT_EQ(schedule.end(), (Progress{100, 160 + 60 * 8}));
  EXPECT_DOUBLE_EQ(schedule.lr(20), 0.5);
}

RC_GTEST_PROP(TrainingSchedule, ShortcutsEqualAWalkOfEveryStep, ()) {
  const auto draw = [](int64_t least, int64_t most) {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
  };
  TrainConfig train{.length = {Unit(draw(0, 1)), draw(1, 500)},
                    .sequence_length = draw(1, 5),
                    .global_batch = draw(1, 40)};
  train.batch_ramp = {draw(1, train.global_batch), draw(1, 9), draw(1, 3000)};
  const TrainingSchedule schedule(train, {}, 0, {});

  Progress at;
  std::set<int64_t> sizes;
  while ((train.length.unit == Unit::steps ? at.step : at.tokens) < train.length.count) {
    const int64_t size = schedule.batch_size(at.tokens);
    RC_ASSERT(size <= train.global_batch);
    sizes.insert(size);
    at = {at.step + 1, at.tokens + size * train.sequence_length};
  }
  RC_ASSERT(schedule.end() == at);
  RC_ASSERT(schedule.batch_sizes({}) == std::vector<int64_t>(sizes.begin(), sizes.end()));
}

TEST(SpikeGuard, BlamesTheLastBatchesOnceTheWindowIsFull) {
  const SpikeGuardConfig guard{.factor = 1.5, .window = 3, .skip_steps = 2};
  std::vector<RecentStep> recent;
  int64_t sample = 0;
  const auto watch = [&](double loss) { return watch_loss(guard, {loss, sample += 10}, recent); };
  for (const double loss : {2.0, 90.0, 2.0, 2.9, 2.0, 2.0}) EXPECT_EQ(watch(loss), std::nullopt);
  EXPECT_EQ(watch(3.1), 60);
}

}  // namespace
}  // namespace triax
