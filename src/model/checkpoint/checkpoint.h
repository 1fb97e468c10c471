// Reading a checkpoint: any rectangles of its matrices, whatever layout wrote them. All bytes are
// verified before they are used; those that fail throw DamagedCheckpoint.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "base/files.h"
#include "base/region.h"
#include "model/checkpoint/disk_job.h"
#include "model/checkpoint/manifest.h"
#include "model/checkpoint/stored_model.h"
#include "runtime/device/device.h"

namespace triax::model {

// Cheap to copy and safe to share among threads.
class Checkpoint {
 public:
  // Reads and checks the manifest alone. A newer format is a plain InputError.
  static Checkpoint open(const Path& folder);

  const Path& folder() const { return folder_; }
  const Manifest& manifest() const { return *manifest_; }
  int64_t step() const { return manifest_->step; }
  const std::string& state() const { return manifest_->state; }  // JSON text

  // These two throw InputError for a name that the checkpoint lacks.
  std::string file(const std::string& name) const;
  MatrixShape shape(const std::string& name) const;

  // Fills each slice's values, dense fp32 or bf16, using a few MiB of memory. Slices may overlap.
  // A missing name or another shape throws InputError before anything is filled.
  void load(
      std::span<const TensorSlice> slices, runtime::Stream& stream,
      const Heartbeat& heartbeat = [] {}) const;

  LoadAlone loader() const;  // `load`, of a copy

  // Verifies one of `parts` equal parts, which together cover every byte.
  void verify(int part = 0, int parts = 1, const Heartbeat& heartbeat = [] {}) const;

 private:
  Checkpoint(Path folder, Manifest manifest);

  Path folder_;
  std::shared_ptr<const Manifest> manifest_;
};

// Throws InputError unless the slice's matrix has the `stored` shape. False if the slice is empty.
bool check_slice(const TensorSlice& slice, MatrixShape stored, const Path& folder);

}  // namespace triax::model
