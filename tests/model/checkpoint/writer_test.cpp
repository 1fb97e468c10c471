// Saves that meet a kill, a full disk or a slow one, and the folder that they leave.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>

#include "base/folder_lock.h"
#include "saving.h"

namespace triax::testing {
namespace {

using namespace model;
using namespace runtime;

using ::testing::ElementsAre;

// The linker sends the program's write, fsync and rename through the wrappers below, which first
// ask this. It gives 0, or the errno with which the call fails.
std::atomic<const std::function<int()>*> disk_fault = nullptr;

class DiskFault {
 public:
  explicit DiskFault(std::function<int()> fault) : fault_(std::move(fault)) {
    disk_fault = &fault_;
  }
  ~DiskFault() { disk_fault = nullptr; }

 private:
  std::function<int()> fault_;
};

std::atomic<int> failing_reads = 0;  // so many calls of pread give EIO

bool disk_fails() {
  const std::function<int()>* fault = disk_fault;
  errno = fault != nullptr ? (*fault)() : 0;
  return errno != 0;
}

}  // namespace

extern "C" {
ssize_t __real_write(int descriptor, const void* bytes, size_t count);
ssize_t __real_pread(int descriptor, void* bytes, size_t count, off_t offset);
int __real_fsync(int descriptor);
int __real_rename(const char* from, const char* to);

// Writes are short, as the system allows, so that faults also strike in the middle of a file.
ssize_t __wrap_write(int descriptor, const void* bytes, size_t count) {
  if (disk_fault != nullptr) count = std::min<size_t>(count, 200);
  return disk_fails() ? -1 : __real_write(descriptor, bytes, count);
}
ssize_t __wrap_pread(int descriptor, void* bytes, size_t count, off_t offset) {
  if (failing_reads <= 0) return __real_pread(descriptor, bytes, count, offset);
  --failing_reads;
  errno = EIO;
  return -1;
}
int __wrap_fsync(int descriptor) { return disk_fails() ? -1 : __real_fsync(descriptor); }
int __wrap_rename(const char* from, const char* to) {
  return disk_fails() ? -1 : __real_rename(from, to);
}
}

namespace {

// Runs `body` in a child process and gives its wait status.
int status_of_child(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    try {
      body();
    } catch (...) {
      _exit(2);
    }
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

bool was_killed(int status) { return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL; }

// The message with which saving step 2 fails on all ranks, or an empty string if it works on all.
std::string try_to_save(const WriterSettings& settings, bool background,
                        const Tiling& tiling = small_tiling()) {
  std::vector<std::string> messages(tiling.size());
  on_ranks(std::ssize(tiling), [&](Group& world, Stream& stream) {
    try {
      save_as_rank(world, stream, settings, 2, tiling, background);
    } catch (const Error& error) {
      EXPECT_TRUE(typeid(error) == typeid(Error));
      messages[world.rank()] = error.what();
    }
  });
  EXPECT_THAT(messages, ::testing::Each(messages[0]));
  return messages[0];
}

void expect_all_steps_intact(const Path& folder) {
  ASSERT_FALSE(list_steps(folder).empty());
  for (const int64_t step : list_steps(folder)) {
    const auto checkpoint = Checkpoint::open(step_folder(folder, step));
    checkpoint.verify();
    EXPECT_TRUE(loads_exactly(checkpoint));
  }
}

TEST(Writer, AKillAtEveryWriteLeavesAnIntactCheckpoint) {
  int calls = 0;
  for (;; ++calls) {
    const TemporaryFolder folder;
    const WriterSettings settings{folder.path(), {.keep = 1}};
    save_step(settings, 1);
    const int status = status_of_child([&] {
      std::atomic<int> left = calls;
      const DiskFault fault([&] { return left-- == 0 ? kill(getpid(), SIGKILL) : 0; });
      save_step(settings, 2, small_tiling(), calls % 2 == 0);
    });
    if (status == 0) break;
    ASSERT_TRUE(was_killed(status));
    expect_all_steps_intact(folder.path());
    const int64_t next = resume(folder.path()).checkpoint->step() + 1;
    const Path saved = save_step(settings, next);
    EXPECT_THAT(names_in(folder.path()), ElementsAre(saved.filename()));
  }
  EXPECT_GT(calls, 15);
}

TEST(Writer, AFullDiskAtEveryWriteReachesAllRanks) {
  int failures = 0;
  for (int calls = 0;; ++calls) {
    const TemporaryFolder folder;
    save_step({folder.path()}, 1);
    std::atomic<int> left = calls;
    const DiskFault fault([&] { return left-- <= 0 ? ENOSPC : 0; });
    const std::string message = try_to_save({folder.path()}, calls % 2 == 0);
    if (left >= 0) break;
    ++failures;
    EXPECT_THAT(message, ::testing::MatchesRegex("cannot save step 2: .*No space left.*"));
    EXPECT_THAT(names_in(folder.path()),
                ::testing::AnyOf(ElementsAre("step-1"), ElementsAre("step-1", "step-2")));
    expect_all_steps_intact(folder.path());
  }
  EXPECT_GT(failures, 15);
}

TEST(Writer, AFileSizeLimitFailsTheSaveAndTheNextOneWorks) {
  const TemporaryFolder folder;
  const auto largest = file_size(save_step({folder.path()}, 1) / "manifest.json");
  rlimit original{};
  getrlimit(RLIMIT_FSIZE, &original);
  on_ranks(3, [&](Group& world, Stream& stream) {
    const HeldSlices held(small_tiling()[world.rank()], 2);
    CheckpointWriter writer(world, {folder.path()});
    for (rlimit limit{0, original.rlim_max}; limit.rlim_cur < largest; limit.rlim_cur += 37) {
      setrlimit(RLIMIT_FSIZE, &limit);
      world.gather_bytes("");
      const std::string message =
          message_of<Error>([&] { writer.save(snapshot_of(held, 2), stream); });
      setrlimit(RLIMIT_FSIZE, &original);
      EXPECT_THAT(message, HasSubstr("File too large"));
      EXPECT_THAT(names_in(folder.path()), ElementsAre("step-1"));
      world.gather_bytes("");
    }
    writer.save(snapshot_of(held, 2), stream);
    EXPECT_EQ(writer.poll(), 2);
  });
  expect_all_steps_intact(folder.path());
}

TEST(Writer, ABackgroundSaveEqualsABlockingOne) {
  const TemporaryFolder folder;
  const Path blocking = save_step({folder / "blocking"}, 4);
  std::atomic<bool> disk_is_free = false;
  const DiskFault fault([&] {
    disk_is_free.wait(false);
    return 0;
  });
  on_ranks(3, [&](Group& world, Stream& stream) {
    HeldSlices held(small_tiling()[world.rank()], 4);
    CheckpointWriter writer(world, {folder / "background"});
    writer.save(snapshot_of(held, 4), stream, true);
    held.spoil();
    EXPECT_EQ(writer.poll(), std::nullopt);
    EXPECT_TRUE(list_steps(folder / "background").empty());
    world.gather_bytes("");
    disk_is_free = true;
    disk_is_free.notify_all();
    std::optional<int64_t> published;
    while (!(published = writer.poll())) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    EXPECT_EQ(published, 4);
    EXPECT_EQ(writer.finish(), std::nullopt);
  });
  ASSERT_EQ(names_in(folder / "background/step-4"), names_in(blocking));
  for (const std::string& name : names_in(blocking)) {
    EXPECT_EQ(read_file(folder / "background/step-4" / name), read_file(blocking / name)) << name;
  }
}

TEST(Writer, ASaveWaitsForTheOneBefore) {
  const TemporaryFolder folder;
  const DiskFault fault([] { return usleep(2000); });
  on_ranks(3, [&](Group& world, Stream& stream) {
    CheckpointWriter writer(world, {folder.path()});
    for (const int64_t step : {1, 2, 3}) {
      writer.save(snapshot_of(HeldSlices(small_tiling()[world.rank()], step), step), stream, true);
    }
    EXPECT_EQ(writer.finish(), 3);
  });
  EXPECT_THAT(list_steps(folder.path()), ElementsAre(1, 2, 3));
  expect_all_steps_intact(folder.path());
}

TEST(Writer, ASlowDiskOutlastsTheTransportsDeadline) {
  const TemporaryFolder folder;
  std::atomic<bool> first = true;
  const DiskFault fault([&] { return first.exchange(false) ? sleep(4) : 0; });
  on_ranks(
      3,
      [&](Group& world, Stream& stream) {
        save_as_rank(world, stream, {folder.path()}, 1, small_tiling(), false);
      },
      3);
  expect_all_steps_intact(folder.path());
}

TEST(DiskJob, WorkWithoutProgressIsGivenUpAndItsRankNamed) {
  const auto released = std::make_shared<std::atomic<bool>>(false);
  on_ranks(2, [&](Group& world, Stream&) {
    DiskJob job(world, 1, [released, rank = world.rank()](const Heartbeat&) {
      if (rank == 1) released->wait(false);
      return std::string();
    });
    EXPECT_THAT(message_of<Error>([&] { job.wait(); }), HasSubstr("rank 1 has waited"));
  });
  *released = true;
  released->notify_all();
}

TEST(DiskJob, AFailureStopsTheWorkOfOtherRanks) {
  on_ranks(2, [&](Group& world, Stream&) {
    DiskJob job(world, 600, [rank = world.rank()](const Heartbeat& heartbeat) -> std::string {
      if (rank == 1) throw InputError("bad");
      for (;; usleep(1000)) heartbeat();
    });
    EXPECT_EQ(message_of<InputError>([&] { job.wait(); }), "bad");
  });
}

TEST(Writer, RefusesPiecesThatDoNotTile) {
  const TemporaryFolder folder;
  Tiling tiling = small_tiling();
  tiling[2] = {tiling[0][0]};
  EXPECT_THAT(try_to_save({folder.path()}, true, tiling), HasSubstr("overlap at row 0, column 0"));
  tiling[2][0].rows = 9;
  EXPECT_THAT(try_to_save({folder.path()}, true, tiling), HasSubstr("disagree about its shape"));
  tiling.resize(1);
  EXPECT_THAT(try_to_save({folder.path()}, false, tiling), HasSubstr("leave out row 0, column 2"));
  EXPECT_TRUE(names_in(folder.path()).empty());
}

TEST(Writer, NeverOverwrites) {
  const TemporaryFolder folder;
  folder.write("step-2/notes", "mine");
  EXPECT_THAT(try_to_save({folder.path()}, true), HasSubstr("never overwritten"));
  EXPECT_THAT(names_in(folder.path()), ElementsAre("step-2"));
  EXPECT_THAT(names_in(folder / "step-2"), ElementsAre("notes"));
}

TEST(Folder, RetentionKeepsTheNewestTheMultiplesAndWhatIsNotItsOwn) {
  const TemporaryFolder folder;
  for (const char* name : {"step-01/x", "step-2.damaged/x", "step-x.partial/x", "best/x"}) {
    folder.write(name, "mine");
  }
  for (int step = 1; step <= 3; ++step) save_step({folder.path()}, step);
  EXPECT_THAT(list_steps(folder.path()), ElementsAre(1, 2, 3));
  create_directory_symlink(folder / "best", folder / "step-5");
  save_step({folder.path()}, 99);
  for (int step = 7; step <= 11; ++step) save_step({folder.path(), {2, 4}}, step);
  EXPECT_THAT(names_in(folder.path()),
              ElementsAre("best", "step-01", "step-10", "step-11", "step-2.damaged", "step-8",
                          "step-99", "step-x.partial"));
  EXPECT_EQ(read_file(folder / "best/x"), "mine");
}

TEST(Folder, RetentionDeletesOnlyTheFilesThatAManifestLists) {
  const TemporaryFolder folder;
  for (const int step : {1, 2, 3}) save_step({folder.path()}, step);
  for (const char* name : {"step-0/x", "step-1/hf/model.safetensors", "step-2/notes"}) {
    folder.write(name, "mine");
  }
  rename(folder / "step-2", folder / "step-2.deleting");
  for (const int step : {4, 5}) save_step({folder.path(), {.keep = 2}}, step);
  EXPECT_THAT(list_steps(folder.path()), ElementsAre(0, 4, 5));
  EXPECT_THAT(names_in(folder.path()),
              ElementsAre("step-0", "step-1", "step-2", "step-4", "step-5"));
  EXPECT_THAT(names_in(folder / "step-1"), ElementsAre(".deleted", "hf"));
  EXPECT_THAT(names_in(folder / "step-2"), ElementsAre(".deleted", "notes"));

  save_step({folder.path()}, 2);  // as after a rollback
  EXPECT_EQ(read_file(folder / "step-2.kept/notes"), "mine");
}

TEST(Folder, AReadErrorIsNotDamage) {
  const TemporaryFolder folder;
  for (const int step : {1, 2}) save_step({folder.path()}, step);
  failing_reads = 2;
  EXPECT_EQ(resume(folder.path(), 1).checkpoint->step(), 2);
  EXPECT_EQ(failing_reads, 0);

  failing_reads = 1000;
  on_ranks(2, [&](Group& world, Stream&) {
    EXPECT_THAT(message_of<Error>([&] { newest_intact(world, folder.path()); }),
                HasSubstr("cannot read: Input/output error"));
  });
  failing_reads = 0;
  EXPECT_THAT(names_in(folder.path()), ElementsAre("step-1", "step-2"));
}

TEST(Folder, FindsTheCheckpointThatAPathMeans) {
  const TemporaryFolder run;
  const Path folder = checkpoints_folder(run.path());
  run.write("checkpoints/step-11.partial/manifest.json", "");
  EXPECT_THAT(refusal([&] { find_checkpoint(run.path()); }), HasSubstr("has no checkpoint"));
  EXPECT_THAT(refusal([&] { find_checkpoint(run / "absent"); }), HasSubstr("absent: No such"));
  const Path older = save_step({folder}, 9);
  const Path newer = save_step({folder}, 10);
  EXPECT_EQ(find_checkpoint(run.path()), newer);
  EXPECT_EQ(find_checkpoint(folder), newer);
  EXPECT_EQ(find_checkpoint(older), older);
}

TEST(Folder, ResumingSetsDamagedCheckpointsAside) {
  const TemporaryFolder folder;
  EXPECT_FALSE(resume(folder / "absent").checkpoint);
  for (int step = 1; step <= 3; ++step) save_step({folder.path()}, step);
  folder.write("step-3.damaged/x", "earlier");
  folder.write("step-3/config.toml", "seed = 2\n");
  remove(folder / "step-2/manifest.json");

  const Resumption found = resume(folder.path(), 4);
  EXPECT_EQ(found.checkpoint->step(), 1);
  ASSERT_EQ(found.damaged.size(), 2);
  EXPECT_THAT(found.damaged[0].cause, HasSubstr("step-3/config.toml"));
  EXPECT_EQ(found.damaged[0].moved_to, folder / "step-3.damaged-2");
  EXPECT_THAT(found.damaged[1].cause, HasSubstr("is missing"));
  EXPECT_THAT(names_in(folder.path()),
              ElementsAre("step-1", "step-2.damaged", "step-3.damaged", "step-3.damaged-2"));
}

TEST(Folder, ResumingRefusesWhenNoneIsIntact) {
  const TemporaryFolder folder;
  for (const int step : {1, 2}) remove(save_step({folder.path()}, step) / "rank-00001.safetensors");
  EXPECT_THAT(refusal([&] { resume(folder.path()); }),
              ::testing::ContainsRegex("no checkpoint is intact.*step-2/rank.*step-1/rank"));
  EXPECT_THAT(names_in(folder.path()), ElementsAre("step-1", "step-2"));
}

TEST(Folder, ResumingRefusesACheckpointUnderAnotherStepsName) {
  const TemporaryFolder folder;
  rename(save_step({folder.path()}, 1), folder / "step-2");
  EXPECT_THAT(refusal([&] { resume(folder.path()); }), HasSubstr("holds step 1"));
}

TEST(FolderLock, RefusesASecondJobUntilTheFirstEndsOrDies) {
  const TemporaryFolder folder;
  const Path run = folder / "new/run";
  {
    const FolderLock lock(run);
    EXPECT_THAT(refusal([&] { const FolderLock second(run); }),
                HasSubstr(fmt::format("{}: is in use by another job (process {} on", run.string(),
                                      getpid())));
  }
  EXPECT_TRUE(was_killed(status_of_child([&] {
    const FolderLock lock(run);
    kill(getpid(), SIGKILL);
  })));
  EXPECT_NO_THROW(FolderLock{run});
}

}  // namespace
}  // namespace triax::testing
