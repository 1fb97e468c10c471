// Saving checkpoints: every rank writes its own slices, and one rename publishes the folder.
#pragma once

#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/region.h"
#include "model/checkpoint/disk_job.h"
#include "model/checkpoint/folder.h"
#include "runtime/comm/group.h"
#include "runtime/device/device.h"

namespace triax::model {

struct WriterSettings {
  Path folder;  // of checkpoints; all ranks see the same one
  Retention retention;
  double stall_seconds = default_stall_seconds;
};

// What one rank saves. Over all ranks the slices tile each matrix exactly once.
struct Snapshot {
  int64_t step = 0;
  std::vector<TensorSlice> slices;           // dense fp32; empty regions are ignored
  std::string state = "null";                // JSON text; rank 0's is saved
  std::map<std::string, std::string> files;  // name to bytes; rank 0's are saved
  LoadAlone load;  // optional: gives the values in place of the slices' own, in the foreground
};

// The constructor and all calls are collective. When a save fails on any rank, the call that learns
// of it throws the same Error on all ranks, and the writer is ready for another save.
// Destroying it abandons a save that is under way.
class CheckpointWriter {
 public:
  // Removes the leftovers of killed saves, so the caller must hold the FolderLock.
  CheckpointWriter(runtime::Group& world, WriterSettings settings);

  // Faults in the next background save's staging memory while training goes on, since the page
  // faults can take ten times as long as the copy.
  void prepare_staging(int64_t bytes);

  // The slices' values may change once this returns. In the background, it takes host memory for a
  // copy of them until they are written; otherwise the checkpoint is published on return. It first
  // waits for the previous save; call `finish` beforehand to learn that one's step.
  void save(Snapshot snapshot, runtime::Stream& stream, bool in_background = false);

  // Advances a save without waiting for the disk; with none under way, it does not communicate.
  // Gives the newest step that was published since the last `poll` or `finish`.
  std::optional<int64_t> poll();

  // As `poll`, but waits until the save under way is published.
  std::optional<int64_t> finish();

 private:
  enum class Phase { writing, publishing };

  void advance(bool wait);
  std::optional<DiskJob::Results> collect(bool wait);
  void clean_folder();
  DiskJob::Work first_rank_only(std::function<void(const Heartbeat&)> work) const;

  runtime::Group& world_;
  WriterSettings settings_;
  std::optional<DiskJob> job_;  // present while a save is under way
  Phase phase_ = Phase::writing;
  int64_t step_ = 0;
  std::optional<int64_t> published_;
  std::future<std::shared_ptr<std::byte>> staging_;
  int64_t staging_bytes_ = 0;
};

}  // namespace triax::model
