// The launcher as a library, without the command line.
#include "runtime/launch/launch.h"

#include <array>

#include "base/error.h"
#include "runtime/comm/host.h"
#include "runtime/device/arena.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using namespace runtime;

int launch_on_cpu(int ranks, const std::function<void(const RankResources&)>& run_rank) {
  const auto prepare = [&](const Processes& processes) {
    EXPECT_EQ(processes.count(), std::nullopt);
    return ResourceRequest{ranks, DeviceChoice::cpu};
  };
  return launch_ranks({60, prepare, run_rank});
}

TEST(Launch, RanksComputeOnTheirDevicesAndCommunicate) {
  std::array<float, 3> totals{};
  const int status = launch_on_cpu(3, [&](const RankResources& rank) {
    EXPECT_GE(rank.cores, 1);
    const Memory memory = rank.device.allocate(sizeof(float));
    const Tensor value = Tensor::dense(memory.get(), DType::fp32, 1, 1);
    const std::unique_ptr<Stream> stream = rank.device.open_stream(rank.cores);
    const auto own = static_cast<float>(rank.world.rank() + 1);
    stream->upload(&own, value);
    add_to(value, value, *stream);
    rank.world.run({Collective::Kind::all_reduce, {value}}, *stream);
    stream->download(value, &totals.at(rank.world.rank()));
  });
  EXPECT_EQ(status, 0);
  EXPECT_THAT(totals, ::testing::Each(12.0F));
}

TEST(Launch, OneRanksErrorReachesTheCaller) {
  const auto run_rank = [](const RankResources& rank) {
    if (rank.world.rank() == 1) throw InputError("bad input");
    sum_over(rank.world, {1});
  };
  EXPECT_THROW(launch_on_cpu(2, run_rank), InputError);
}

TEST(Launch, ADryRunStandsForAnyDeviceAndLayout) {
  int64_t ample_tokens = 0;
  with_dry_run(gpu_tuning, [&](const DryRun& dry_run) {
    ample_tokens = dry_run.device.tuning().ample_tokens;
    EXPECT_NE(dry_run.device.allocate(Arena::unbounded), nullptr);
    const DryRank rank(dry_run, {.tensor = 8, .data = 512}, {.data = 5});
    EXPECT_EQ(rank.mesh.group(Axis::data).size(), 512);
    EXPECT_EQ(rank.mesh.group(Axis::data).rank(), 5);
  });
  EXPECT_EQ(ample_tokens, gpu_tuning.ample_tokens);
}

}  // namespace
}  // namespace triax::testing
