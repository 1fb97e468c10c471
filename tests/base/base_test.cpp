#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cmath>

#include "base/format.h"
#include "base/line_log.h"
#include "base/random.h"
#include "runtime/backends/reference/reference.h"
#include "runtime/device/arena.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using namespace runtime;

TEST(Bf16Rounding, IsToNearestEvenAndKeepsNan) {
  EXPECT_EQ(to_float(to_bf16(1 + 0x1p-8F)), 1);
  EXPECT_EQ(to_float(to_bf16(1 + 0x3p-8F)), 1 + 0x1p-6F);
  EXPECT_EQ(to_float(to_bf16(1 + 0x1p-8F + 0x1p-20F)), 1 + 0x1p-7F);
  EXPECT_TRUE(std::isnan(to_float(to_bf16(std::bit_cast<float>(0x7f800001U)))));
}

TEST(Random, IsSplitMix64) {
  // The generator's published first outputs from seed 0, which mix64 maps to itself.
  EXPECT_EQ(random_bits(0, 0), 0xe220a8397b1dcdafULL);
  EXPECT_EQ(random_bits(0, 1), 0x6e789e6aa1b965f4ULL);
}

TEST(Random, NormalHasTheMomentsOfOne) {
  constexpr int count = 200'000;
  double moments[4] = {};
  for (int i = 0; i < count; ++i) {
    const double value = random_normal(3, i);
    for (int power = 1; power <= 4; ++power) moments[power - 1] += std::pow(value, power) / count;
  }
  EXPECT_THAT(moments, ::testing::Pointwise(::testing::DoubleNear(0.05), {0.0, 1.0, 0.0, 3.0}));
}

TEST(Format, WritesForPeople) {
  EXPECT_EQ(format_count(-1053999), "-1,053,999");
  EXPECT_EQ(format_count(999), "999");
  EXPECT_EQ(format_bytes(3 << 19), "1.5 MiB");
  EXPECT_EQ(format_duration(185), "3m05s");
  EXPECT_EQ(format_progress(0.25, 60), " 25%  3m00s left");
  EXPECT_EQ(format_progress(0, 60), "  0%  ? left");
  EXPECT_EQ(format_list({"1", "2", "3"}, "or"), "1, 2 or 3");
}

TEST(Files, AnUncommittedFileLeavesNothing) {
  const TemporaryFolder folder;
  const Path path = folder.write("a", "old");
  AtomicFile(path).write("new");
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(expand_glob(folder / "*"), std::vector{path});
}

TEST(Files, GlobsTakeExistingFoldersLiterally) {
  const TemporaryFolder folder;
  const std::vector paths = {folder.write("set [1]/a.txt", ""), folder.write("set [1]/b.txt", "")};
  EXPECT_EQ(expand_glob(folder / "set [1]/*.txt"), paths);
}

TEST(LineLog, DropsAnUnfinishedLine) {
  const TemporaryFolder folder;
  const Path path = folder.write("log", "one\ntw");
  LineLog(path).append("two");
  EXPECT_EQ(read_file(path), "one\ntwo\n");
}

RC_GTEST_PROP(Arena, LiveBuffersNeverOverlapAndGapsRejoin, (const std::vector<uint8_t>& moves)) {
  const std::unique_ptr<Device> device = make_reference_device();
  Arena arena(*device, 1 << 20);
  std::vector<Buffer> live;
  for (const uint8_t move : moves) {
    if (move % 3 == 0 && !live.empty()) {
      live.erase(live.begin() + move % std::ssize(live));
      continue;
    }
    Buffer added = arena.take(DType::fp32, 3, move);
    for (const Buffer& other : live) {
      RC_ASSERT(other->data + other->bytes() <= added->data ||
                added->data + added->bytes() <= other->data);
    }
    live.push_back(std::move(added));
  }
  live.clear();
  const Buffer everything = arena.take(DType::fp32, 1, 1 << 18);
  RC_ASSERT(arena.high_water() == everything->bytes());
}

}  // namespace
}  // namespace triax::testing
