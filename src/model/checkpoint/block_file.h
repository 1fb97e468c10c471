// Files that are written and read in blocks, each with a checksum in the manifest.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/arithmetic.h"
#include "base/files.h"
#include "model/checkpoint/disk_job.h"
#include "model/checkpoint/manifest.h"

namespace triax::model {

// Makes a file that must not exist yet. Failures throw Error.
class BlockWriter {
 public:
  BlockWriter(Path path, Heartbeat heartbeat);
  BlockWriter(const BlockWriter&) = delete;
  BlockWriter& operator=(const BlockWriter&) = delete;
  ~BlockWriter();

  void append(std::string_view bytes);

  // Syncs and closes the file, and gives its name, size and checksums.
  SavedFile finish();

 private:
  void write_block(std::string_view block);
  [[noreturn]] void fail() const;

  Path path_;
  Heartbeat heartbeat_;
  SavedFile saved_;
  std::string pending_;  // less than a block
  int descriptor_;
};

// Gives only verified bytes, and holds one block. `saved` must outlive it.
class BlockReader {
 public:
  BlockReader(const Path& folder, const SavedFile& saved, Heartbeat heartbeat);
  BlockReader(const BlockReader&) = delete;
  BlockReader& operator=(const BlockReader&) = delete;
  ~BlockReader();

  const Path& path() const { return path_; }

  // Reads from the start of `bytes` up to the end of that block at most. Valid until the next read.
  std::string_view read_some(Range bytes);

  std::string read(Range bytes);

 private:
  void read_block(int64_t index);

  Path path_;
  const SavedFile& saved_;
  Heartbeat heartbeat_;
  std::string block_;
  int64_t block_index_ = -1;
  int descriptor_;
};

// The size of a file that a checkpoint needs. Throws DamagedCheckpoint if it is missing.
int64_t size_of_saved_file(const Path& path);

// Throws DamagedCheckpoint unless the file is in `folder` and has its size.
void check_presence(const Path& folder, const SavedFile& saved);

}  // namespace triax::model
