// The mesh, the host channel's conveniences, and the blame for a stall.
#include "base/error.h"
#include "runtime/backends/reference/reference.h"
#include "runtime/comm/host.h"
#include "runtime/comm/mesh.h"
#include "runtime/comm/transport.h"
#include "runtime/transports/threads/threads.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using namespace runtime;

using Numbers = std::vector<double>;

void on_ranks(int ranks, const std::function<void(Group& world)>& body) {
  run_thread_ranks(ranks, *make_reference_device(), 120, body);
}

TEST(Mesh, TensorGroupsStayOnANodeHoweverTheLauncherAssignedTheRanks) {
  const Layout layout{.tensor = 2, .pipeline = 2, .data = 2};
  const std::vector<std::string> nodes{"b", "a", "b", "a", "b", "a", "b", "a"};
  const std::vector<MeshCoordinate> coordinates = assign_coordinates(layout, nodes);
  for (int rank = 0; rank < 8; ++rank) {
    EXPECT_EQ(coordinates[rank].pipeline, rank % 2);
    EXPECT_EQ(coordinates[rank].tensor, rank / 2 % 2);
    EXPECT_EQ(coordinates[rank].data, rank / 4);
  }
  EXPECT_FALSE(tensor_groups_span_nodes(layout, nodes));
  EXPECT_TRUE(tensor_groups_span_nodes({.tensor = 8}, nodes));
  EXPECT_TRUE(tensor_groups_span_nodes({.tensor = 2, .data = 2}, {"a", "a", "a", "b"}));
}

TEST(Mesh, EachGroupRunsAlongItsAxis) {
  on_ranks(12, [](Group& world) {
    const Mesh mesh(world, {.tensor = 2, .pipeline = 3, .data = 2});
    const Numbers own{1.0 * world.rank()};
    const double tensor = world.rank() % 2;
    const double data = world.rank() & 2;
    const double stage = world.rank() & ~3;
    const double lane = tensor + data;
    EXPECT_EQ(concatenate_over(mesh.group(Axis::tensor), own),
              (Numbers{stage + data, stage + data + 1}));
    EXPECT_EQ(concatenate_over(mesh.group(Axis::data), own),
              (Numbers{stage + tensor, stage + tensor + 2}));
    EXPECT_EQ(concatenate_over(mesh.group(Axis::pipeline), own),
              (Numbers{lane, lane + 4, lane + 8}));
    EXPECT_EQ(concatenate_over(*mesh.ends, own), stage == 4 ? own : (Numbers{lane, lane + 8}));
    EXPECT_EQ(mesh.coordinate.pipeline, mesh.group(Axis::pipeline).rank());
  });
}

TEST(Mesh, AGroupMaySpanSeveralAxes) {
  on_ranks(12, [](Group& world) {
    const Mesh mesh(world, {.tensor = 2, .pipeline = 3, .data = 2});
    const Numbers own{1.0 * world.rank()};
    const double first = world.rank() & ~3;
    EXPECT_EQ(concatenate_over(mesh.group({Axis::tensor, Axis::data}), own),
              (Numbers{first, first + 1, first + 2, first + 3}));
    const double data = world.rank() & 2;
    EXPECT_EQ(concatenate_over(mesh.group({Axis::pipeline, Axis::tensor}), own),
              (Numbers{data, data + 1, data + 4, data + 5, data + 8, data + 9}));
  });
}

TEST(Host, ValuesAreJoinedAndAddedInRankOrder) {
  on_ranks(3, [](Group& world) {
    EXPECT_EQ(concatenate_over(world, Numbers(world.rank(), world.rank())), (Numbers{1, 2, 2}));
    const Numbers cancelling{1e30, -1e30, 1};
    EXPECT_EQ(sum_over(world, {cancelling[world.rank()], 2}), (Numbers{1, 6}));
    EXPECT_EQ(sum_over(world, {}), Numbers{});
  });
}

TEST(Host, AllRanksGetTheFirstRanksResultOrTheFirstError) {
  on_ranks(3, [](Group& world) {
    const std::string name = std::to_string(world.rank());
    EXPECT_EQ(on_first_rank(world, [&] { return "from " + name; }), "from 0");
    const auto refuse = [&] {
      if (world.rank() > 0) throw InputError(name);
    };
    EXPECT_EQ(refusal([&] { together(world, refuse); }), "1");
    const auto fail = []() -> std::string { throw std::logic_error("broken"); };
    EXPECT_THAT([&] { on_first_rank(world, fail); },
                ::testing::ThrowsMessage<Error>(HasSubstr("broken")));
  });
}

TEST(Stall, OnlyTheRanksAtTheEndOfTheWaitsAreBlamed) {
  const std::vector<Activity> activities{
      {"a receive", {1}}, {"a sum", {0, 2, 3}}, {"a send"}, {.answered = false}, {"a send"}};
  EXPECT_EQ(describe_stall(0, 5, activities),
            "rank 2 has not communicated since a send and rank 3 does not answer; rank 0 gave up "
            "after 5 s in a receive");
}

}  // namespace
}  // namespace triax::testing
