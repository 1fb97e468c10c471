// The MPI transport, under a real mpirun, and what it reads from a launcher.
#include "runtime/transports/mpi/mpi.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <fstream>

#include "base/error.h"
#include "base/machine.h"
#include "runtime/transports/mpi/launcher.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using namespace runtime;

// Runs mpi_rank with `arguments`, and with a `setting` in each rank's environment.
Outcome launch(int ranks, const std::string& setting, const std::vector<std::string>& arguments) {
  std::vector<std::string> words = mpirun(ranks);
  words.insert(words.end(), {"--bind-to", "none", "env", setting, TRIAX_MPI_RANK});
  words.insert(words.end(), arguments.begin(), arguments.end());
  return run_program(words);
}

std::string per_node(int ranks) { return fmt::format("TRIAX_MPI_RANKS_PER_NODE={}", ranks); }

void expect_one_message(const Outcome& outcome, int status, const std::string& text) {
  EXPECT_EQ(outcome.status, status) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr(text));
  EXPECT_EQ(outcome.err.find("triax: "), outcome.err.rfind("triax: ")) << outcome.err;
}

int processes_with_argument(const std::string& argument) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    std::ifstream file(entry.path() / "cmdline");
    for (std::string word; std::getline(file, word, '\0');) count += word == argument ? 1 : 0;
  }
  return count;
}

struct Machines {
  int ranks;
  int per_node;
  std::string nodes;
};

class MpiRanks : public ::testing::TestWithParam<Machines> {};
INSTANTIATE_TEST_SUITE_P(Sizes, MpiRanks,
                         ::testing::Values(Machines{1, 4, "0"}, Machines{2, 4, "0 0"},
                                           Machines{3, 4, "0 0 0"}, Machines{4, 4, "0 0 0 0"},
                                           Machines{2, 1, "0 1"}, Machines{3, 1, "0 1 2"},
                                           Machines{4, 2, "0 0 2 2"}),
                         [](const auto& test) {
                           return fmt::format("{}Ranks{}PerNode", test.param.ranks,
                                              test.param.per_node);
                         });

TEST_P(MpiRanks, KeepTheContract) {
  const Machines& machines = GetParam();
  const TemporaryFolder folder;
  const Outcome outcome =
      launch(machines.ranks, per_node(machines.per_node), {"120", "contract", folder.path()});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  const int threads = std::max(1, usable_cores() / machines.ranks) * machines.ranks;
  EXPECT_EQ(outcome.out, fmt::format("nodes {}, threads {}\n", machines.nodes, threads));
}

// Runs the contract on three ranks. `outer` starts mpirun, and `inner` each rank.
void expect_contract(std::vector<std::string> outer, const std::vector<std::string>& inner) {
  const TemporaryFolder folder;
  std::ranges::copy(mpirun(3), std::back_inserter(outer));
  outer.insert(outer.end(), inner.begin(), inner.end());
  outer.insert(outer.end(), {TRIAX_MPI_RANK, "120", "contract", folder.path()});
  const Outcome outcome = run_program(outer);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("nodes 0 0 0"));
}

TEST(Mpi, NeedsNoWindowsAndOnlyPmixFromTheLauncher) {
  expect_contract({"env", "OMPI_MCA_osc=ucx"},
                  {"env", "-u", "OMPI_COMM_WORLD_SIZE", "-u", "OMPI_COMM_WORLD_RANK"});
}

TEST(Mpi, RunsWithLittleSharedMemoryOrNone) {
  if (run_program({"unshare", "-rmi", "true"}).status != 0) GTEST_SKIP() << "needs namespaces";
  expect_contract({"unshare", "-rm", "sh", "-c",
                   R"(mount -t tmpfs -o size=6m tmpfs /dev/shm && exec "$@")", "sh"},
                  {});
  expect_contract({"unshare", "-r"}, {"unshare", "-i"});
}

TEST(Mpi, AnErrorOnAllRanksGivesOneMessageAndItsStatus) {
  expect_one_message(launch(3, per_node(2), {"120", "refusal"}), 2, "rank 1 dislikes its input");
}

TEST(Mpi, OneRanksErrorEndsTheJobWithItsMessage) {
  expect_one_message(launch(3, per_node(2), {"1e6", "lone_failure"}), 2,
                     "triax: on rank 1: the disk is full");
}

TEST(Mpi, DroppingAnUnfinishedEventEndsTheJob) {
  expect_one_message(launch(3, per_node(3), {"120", "abandonment"}), 1, "rank 1: abandoned");
}

TEST(Mpi, CallsThatDoNotMatchAreRefused) {
  expect_one_message(launch(3, per_node(1), {"120", "message_size"}), 1,
                     "rank 0 sent 9 fp32 values in the data group where rank 2 expected 10");
  expect_one_message(launch(3, per_node(3), {"120", "collective_size"}), 1, "disagree");
}

TEST(Mpi, AStoppedRankIsNamedAndNoProcessIsLeft) {
  const TemporaryFolder marker;
  expect_one_message(launch(3, per_node(3), {"2", "freeze", "stop", marker.path()}), 1,
                     ": rank 2 does not answer; rank ");
  EXPECT_TRUE(eventually([&] { return processes_with_argument(marker.path()) == 0; }));
}

TEST(Mpi, AStalledRankIsNamedWithItsLastOperation) {
  expect_one_message(
      launch(3, per_node(1), {"2", "freeze", "sleep"}), 1,
      ": rank 2 has not communicated since a gathering of bytes of the world group;");
}

TEST(Mpi, AKilledRankEndsTheJob) {
  const TemporaryFolder marker;
  EXPECT_NE(launch(3, per_node(3), {"1e6", "freeze", "kill", marker.path()}).status, 0);
  EXPECT_TRUE(eventually([&] { return processes_with_argument(marker.path()) == 0; }));
}

TEST(Mpi, TestsKillAStuckMpirunOnlyAfterItsLastRank) {
  // The rank stops mpirun, so that it never ends, and then works for longer than mpirun may idle.
  std::vector<std::string> words = {"bash", "-c", R"("$@" & wait $!)", "bash"};
  std::ranges::copy(mpirun(1), std::back_inserter(words));
  words.insert(words.end(), {"sh", "-c", "kill -STOP $PPID; sleep 13; cat /proc/$PPID/comm >seen"});
  const TemporaryFolder folder;
  const Outcome outcome = run_program(words, folder.path());
  EXPECT_EQ(outcome.status, 128 + SIGKILL);
  EXPECT_THAT(outcome.err, HasSubstr("mpirun got stuck"));
  EXPECT_EQ(read_file(folder / "seen"), "mpirun\n");
}

TEST(Mpi, BadSettingsAreRefused) {
  expect_one_message(launch(2, "OMPI_COMM_WORLD_SIZE=3", {"120", "refusal"}), 2,
                     "the launcher started 3 tasks, but MPI's job has 2");
  expect_one_message(run_program({"env", "PMIX_RANK=1", TRIAX_MPI_RANK, "120", "refusal"}), 2,
                     "the launcher started at least 2 tasks, but MPI's job has 1");
  expect_one_message(launch(2, per_node(0), {"120", "refusal"}), 2, "set it to 1 or more");
}

// The task count that these variables, and no others of a launcher's, announce. It is 0 without a
// launch, and -1 for a launch of unknown size.
int tasks_with(const std::vector<std::pair<const char*, const char*>>& variables) {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_ID", "SLURM_PTY_PORT",
                           "SLURM_STEP_NUM_TASKS", "PMIX_RANK", "PMIX_NAMESPACE"}) {
    unsetenv(name);
  }
  for (const auto& [name, value] : variables) setenv(name, value, 1);
  const int tasks = started_by_launcher() ? mpi::find_launch()->tasks.value_or(-1) : 0;
  for (const auto& variable : variables) unsetenv(variable.first);
  return tasks;
}

TEST(Launcher, IsToldFromAShellInAnAllocation) {
  EXPECT_EQ(tasks_with({}), 0);
  EXPECT_EQ(tasks_with({{"SLURM_NTASKS", "8"}, {"SLURM_PROCID", "0"}}), 0);
  EXPECT_EQ(tasks_with({{"SLURM_STEP_NUM_TASKS", "1"}, {"SLURM_STEP_ID", "4294967290"}}), 0);
  EXPECT_EQ(tasks_with({{"SLURM_STEP_NUM_TASKS", "1"}, {"SLURM_PTY_PORT", "40000"}}), 0);
  EXPECT_EQ(tasks_with({{"SLURM_STEP_NUM_TASKS", "8"}, {"SLURM_STEP_ID", "0"}}), 8);
  EXPECT_EQ(tasks_with({{"OMPI_COMM_WORLD_SIZE", "8"}, {"SLURM_STEP_NUM_TASKS", "2"}}), 8);
  EXPECT_EQ(tasks_with({{"PMI_SIZE", "3"}}), 3);
  EXPECT_EQ(tasks_with({{"PMI_SIZE", "3"}, {"SLURM_STEP_ID", "4294967290"}}), 3);
  EXPECT_EQ(tasks_with({{"PMIX_RANK", "0"}}), -1);
  EXPECT_EQ(tasks_with({{"PMIX_RANK", "1"}, {"SLURM_STEP_ID", "4294967290"}}), -1);
}

TEST(Launcher, ALoneTaskOfSrunNeedsNoMpi) {
  const std::pair one_task("SLURM_STEP_NUM_TASKS", "1");
  const std::pair by_slurm("PMIX_NAMESPACE", "slurm.pmix.7.0");
  EXPECT_EQ(tasks_with({one_task, {"SLURM_STEP_ID", "0"}}), 0);
  EXPECT_EQ(tasks_with({one_task, {"PMI_SIZE", "1"}}), 0);
  EXPECT_EQ(tasks_with({one_task, by_slurm, {"PMIX_RANK", "0"}}), 0);
  EXPECT_EQ(tasks_with({{"SLURM_STEP_NUM_TASKS", "4"}, by_slurm, {"PMIX_RANK", "0"}}), 4);
}

TEST(Launcher, CoresAreSharedAmongTheRanksThatMayUseThem) {
  const std::vector<bool> low{true, true, true};
  const std::vector<bool> high{false, false, false, true, true};
  EXPECT_EQ(static_cast<int>(mpi::share_of_cores({low, high}, 0)), 3);
  EXPECT_EQ(static_cast<int>(mpi::share_of_cores({low, high}, 1)), 2);
  EXPECT_EQ(static_cast<int>(mpi::share_of_cores({low, low, high, low}, 0)), 1);
  EXPECT_NEAR(mpi::share_of_cores({low, {true}}, 1), 0.5, 1e-6);
}

}  // namespace
}  // namespace triax::testing
