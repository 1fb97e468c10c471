// Outputs and their locks, under kills, faults and second jobs.
#include "base/publication.h"

#include <sys/wait.h>

#include <csignal>
#include <future>
#include <map>

#include "base/error.h"
#include "base/folder_lock.h"
#include "base/progress.h"
#include "support/support.h"

namespace triax::testing {
namespace {

std::optional<int>
    flock_errno;             // if set, flock locks nothing and fails with this, or succeeds for 0
int calls_until_fault = -1;  // of fsync and rename
bool fault_kills = false;

bool fault_strikes() {
  if (calls_until_fault < 0) return false;
  if (calls_until_fault-- > 0) return false;
  if (fault_kills) raise(SIGKILL);
  errno = ENOSPC;
  return true;
}

}  // namespace

extern "C" {
int __real_flock(int descriptor, int operation);
int __real_fsync(int descriptor);
int __real_rename(const char* from, const char* to);

int __wrap_flock(int descriptor, int operation) {
  if (!flock_errno) return __real_flock(descriptor, operation);
  errno = *flock_errno;
  return *flock_errno == 0 ? 0 : -1;
}
int __wrap_fsync(int descriptor) { return fault_strikes() ? -1 : __real_fsync(descriptor); }
int __wrap_rename(const char* from, const char* to) {
  return fault_strikes() ? -1 : __real_rename(from, to);
}
}

namespace {

using FolderContents = std::map<std::string, std::string>;
using std::filesystem::perms;

constexpr LeaseTiming quick_lease{.renewal_seconds = 0.02, .expiry_seconds = 0.3};
constexpr const char* distant_lease = "process 1 on far\nanother boot\n/proc/1/fd/3\n";

// The exit status of a child process that runs `body`, or -1 if it was killed.
int run_in_child(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    try {
      body();
    } catch (const Error&) {
      _exit(2);
    }
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

FolderContents contents_of(const Path& folder) {
  FolderContents files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    files[entry.path().filename()] = read_file(entry.path());
  }
  return files;
}

std::vector<Path> three_outputs(const TemporaryFolder& folder) {
  return {folder / "a", folder / "b", folder / "c"};
}

void publish_three(const TemporaryFolder& folder, const std::string& text) {
  Publication publication(three_outputs(folder));
  for (const Path& output : three_outputs(folder)) publication.open(output).write(text);
  publication.commit();
}

TEST(Publication, AKillOrAFaultAtEveryStepLeavesTheOldSetOrTheNew) {
  const FolderContents fresh = {{"a", "new"}, {"b", "new"}, {"c", "new"}};
  for (const FolderContents& old : {FolderContents{}, FolderContents{{"b", "old"}},
                                    FolderContents{{"a", "old"}, {"b", "old"}, {"c", "old"}}}) {
    for (const bool kills : {true, false}) {
      int calls = 0;
      for (int status = -1; status != 0; ++calls) {
        const TemporaryFolder folder;
        for (const auto& [name, text] : old) folder.write(name, text);
        status = run_in_child([&] {
          calls_until_fault = calls;
          fault_kills = kills;
          publish_three(folder, "new");
        });
        FolderContents left = contents_of(folder.path());
        if (left.contains("c")) {
          EXPECT_THAT((std::vector{left["a"], left["b"]}), ::testing::Each(left["c"]));
        }
        if (kills) Publication{three_outputs(folder)};
        EXPECT_THAT(contents_of(folder.path()), ::testing::AnyOf(old, fresh)) << calls;
      }
      EXPECT_GT(calls, 9);
    }
  }
}

TEST(Publication, RemovesOnlyThePartialFilesOfItsOutputs) {
  const TemporaryFolder folder;
  for (const char* name : {"a.partial-12", "c.partial-3/x", "a.partial-mine", "d.partial-4"}) {
    folder.write(name, "");
  }
  publish_three(folder, "");
  EXPECT_EQ(contents_of(folder.path()),
            (FolderContents{
                {"a", ""}, {"a.partial-mine", ""}, {"b", ""}, {"c", ""}, {"d.partial-4", ""}}));
}

TEST(Publication, RefusesASecondJobAndLeavesTheFirstItsFiles) {
  const TemporaryFolder folder;
  Publication first({folder / "a"});
  first.open(folder / "a").write("first");
  EXPECT_THAT(refusal([&] { publish_three(folder, "second"); }),
              HasSubstr("in use by another job"));
  first.commit();
  EXPECT_EQ(read_file(folder / "a"), "first");
}

TEST(Publication, WhatIsReplacedKeepsItsMode) {
  const TemporaryFolder folder;
  permissions(folder.write("a", "old"), perms{0600});
  permissions(folder.write("b", "old"), perms{0466});
  publish_three(folder, "new");
  EXPECT_EQ(status(folder / "a").permissions(), perms{0600});
  EXPECT_EQ(status(folder / "b").permissions(), perms{0466});

  create_directory(folder / "empty");
  permissions(folder / "empty", perms{02710});
  Publication publication({folder / "empty"});
  write_file(publication.open_folder() / "file", "");
  publication.commit();
  EXPECT_TRUE(exists(folder / "empty/file"));
  EXPECT_EQ(status(folder / "empty").permissions(), perms{02710});
}

TEST(FolderLock, HoldsWhereFlockFailsOrLetsAllIn) {
  for (const int result : {ENOSYS, 0}) {
    flock_errno = result;
    const TemporaryFolder folder;
    const auto die_holding = [&] {
      const FolderLock lock(folder / "run");
      raise(SIGKILL);
    };
    EXPECT_EQ(run_in_child(die_holding), -1);
    const Stopwatch waited;
    const FolderLock rerun(folder / "run");
    EXPECT_THAT(refusal([&] { FolderLock{folder / "run"}; }), HasSubstr("in use by another job"));
    copy(folder / "run", folder / "copy");
    EXPECT_NO_THROW(FolderLock{folder / "copy"});
    EXPECT_LT(waited.seconds(), LeaseTiming().expiry_seconds / 2);
  }
  flock_errno.reset();
}

TEST(Lease, OfAnotherMachineHoldsWhileItIsRenewed) {
  const TemporaryFolder folder;
  const Path file = folder.write("lease", distant_lease);
  {
    const std::jthread holder([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); usleep(5000)) {
        last_write_time(file, last_write_time(file) + std::chrono::seconds(1));
      }
    });
    EXPECT_THAT(refusal([&] { Lease(file, "run"); }),
                HasSubstr("run: is in use by another job (process 1 on far)"));
  }
  EXPECT_NO_THROW(Lease(file, "run", quick_lease));
  EXPECT_TRUE(is_empty(folder.path()));
}

TEST(Lease, OneOfManyTakesOverAnAbandonedOne) {
  for (const char* text : {distant_lease, ""}) {
    const TemporaryFolder folder;
    const Path file = folder.write("lease", text);
    std::vector<std::future<std::unique_ptr<Lease>>> jobs(6);
    for (auto& job : jobs) {
      job = std::async(std::launch::async, [&]() -> std::unique_ptr<Lease> {
        try {
          return std::make_unique<Lease>(file, "run", LeaseTiming{0.3, 0.9});
        } catch (const InputError&) {
          return nullptr;
        }
      });
    }
    for (const auto& job : jobs) job.wait();
    int holders = 0;
    for (auto& job : jobs) holders += job.get() ? 1 : 0;
    EXPECT_EQ(holders, 1);
  }
}

TEST(Lease, AJobThatLostItStops) {
  const TemporaryFolder folder;
  const auto lose_it = [&] {
    const Lease lease(folder / "lease", "run", quick_lease);
    write_file(folder / "lease", distant_lease);
    sleep(20);
  };
  EXPECT_EQ(run_in_child(lose_it), 1);
  EXPECT_EQ(read_file(folder / "lease"), distant_lease);
}

}  // namespace
}  // namespace triax::testing
