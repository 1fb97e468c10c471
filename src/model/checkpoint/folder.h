// A run's folder of checkpoints: finding them, choosing one to resume from, and deleting old ones.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "model/checkpoint/checkpoint.h"
#include "model/checkpoint/disk_job.h"
#include "runtime/comm/group.h"

namespace triax::model {

Path checkpoints_folder(const Path& run);               // RUN/checkpoints
Path step_folder(const Path& folder, int64_t step);     // FOLDER/step-N
Path partial_folder(const Path& folder, int64_t step);  // where a save writes until it is published

// Atomic, and synced. It never replaces a folder that holds anything.
void rename_folder(const Path& from, const Path& to);

// The published steps, in rising order. A folder that does not exist has none.
std::vector<int64_t> list_steps(const Path& folder);

// The checkpoint that `path` means: itself, or the newest of a run or of a folder of checkpoints.
// Throws InputError if there is none.
Path find_checkpoint(const Path& path);

struct SetAside {
  int64_t step = 0;
  std::string cause;
  Path moved_to;
};

struct Resumption {
  std::optional<Checkpoint> checkpoint;  // absent if the folder has no checkpoints
  std::vector<SetAside> damaged;         // newest first
};

// Collective: the newest checkpoint that verifies. Damaged ones after it are renamed, and named on
// standard error. If there are some and none is intact, it renames nothing and throws InputError.
Resumption newest_intact(runtime::Group& world, const Path& folder,
                         double stall_seconds = default_stall_seconds);

struct Retention {
  int64_t keep = 0;        // this many newest stay; 0 deletes nothing
  int64_t keep_every = 0;  // so does every step that is a multiple of this, unless it is 0
};

// Deletes what `retention` does not keep among the checkpoints before step `newest`. Only the files
// that a manifest lists go. A folder that has others stays, and no longer counts as a checkpoint.
void delete_old_checkpoints(const Path& folder, int64_t newest, const Retention& retention,
                            const Heartbeat& heartbeat);

// Frees the name of `step` if such a folder has it. Throws Error if anything else has.
void vacate_step(const Path& folder, int64_t step);

// Removes what interrupted saves and deletions left. No save may be under way.
void remove_leftovers(const Path& folder, const Heartbeat& heartbeat);

}  // namespace triax::model
