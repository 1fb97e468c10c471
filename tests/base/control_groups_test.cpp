// Limits, from trees that are laid out as the kernel lays out /proc and /sys.
#include "base/control_groups.h"

#include <limits>

#include "support/support.h"

namespace triax::testing {
namespace {

class ControlGroups : public ::testing::Test {
 protected:
  void put(const std::string& file, const std::string& text) const {
    create_directories((root_ / file).parent_path());
    root_.write(file, text);
  }
  int64_t cores() const { return control_group_cores(root_.path()); }
  int64_t free_memory() const { return control_group_free_memory(root_.path()); }

 private:
  TemporaryFolder root_;
};

TEST_F(ControlGroups, NoneSetNoLimit) {
  EXPECT_EQ(cores(), std::numeric_limits<int64_t>::max());
  EXPECT_EQ(free_memory(), std::numeric_limits<int64_t>::max());
}

TEST_F(ControlGroups, Version2CountsSharedMemoryAndEveryAncestor) {
  put("proc/self/cgroup", "0::/job/step\n");
  put("proc/self/mountinfo", "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n");
  put("sys/fs/cgroup/job/cpu.max", "250000 100000\n");
  put("sys/fs/cgroup/job/memory.max", "10000\n");
  put("sys/fs/cgroup/job/memory.stat", "anon 1000\nfile 7000\nshmem 2000\nshmem_thp 0\n");
  put("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
  put("sys/fs/cgroup/job/step/memory.max", "max\n");
  EXPECT_EQ(cores(), 3);
  EXPECT_EQ(free_memory(), 7000);
  put("sys/fs/cgroup/job/memory.max", "2500\n");
  EXPECT_EQ(free_memory(), 0);
}

TEST_F(ControlGroups, Version1HasAHierarchyForEachController) {
  put("proc/self/cgroup", "5:cpuset:/other\n4:memory:/slurm/job\n2:cpu,cpuacct:/batch\n0::/\n");
  put("proc/self/mountinfo",
      "31 23 0:27 / /cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
      "32 23 0:28 / /cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
      "33 23 0:29 / /cgroup/memory rw - cgroup cgroup rw,memory\n");
  put("cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  put("cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  put("cgroup/cpu,cpuacct/batch/cpu.cfs_quota_us", "100000\n");
  put("cgroup/cpu,cpuacct/batch/cpu.cfs_period_us", "50000\n");
  put("cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  put("cgroup/memory/slurm/memory.limit_in_bytes", "10000\n");
  put("cgroup/memory/slurm/memory.stat",
      "rss 1\nshmem 2\ntotal_cache 5000\ntotal_rss 3000\ntotal_shmem 1000\n");
  put("cgroup/memory/slurm/job/memory.limit_in_bytes", "8000\n");
  EXPECT_EQ(cores(), 2);
  EXPECT_EQ(free_memory(), 6000);
  put("cgroup/memory/slurm/memory.use_hierarchy", "0\n");
  EXPECT_EQ(free_memory(), 8000);
}

TEST_F(ControlGroups, AContainerSeesOnlyItsOwnPartOfTheHierarchy) {
  put("proc/self/cgroup", "4:memory:/pod\\x2d1/box/task\n");
  put("proc/self/mountinfo",
      "33 23 0:29 /pod\\134x2d1/box /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
      "34 23 0:29 /stranger /mnt ro - cgroup cgroup rw,memory\n");
  put("mnt/memory.limit_in_bytes", "1\n");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  put("sys/fs/cgroup/memory/memory.stat", "hierarchical_memory_limit 9000\ntotal_rss 500\n");
  EXPECT_EQ(free_memory(), 8500);
  put("sys/fs/cgroup/memory/task/memory.limit_in_bytes", "4000\n");
  EXPECT_EQ(free_memory(), 4000);
}

}  // namespace
}  // namespace triax::testing
