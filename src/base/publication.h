// How a command's outputs get their names: by one job at a time, and all of them or none.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "base/lease.h"

namespace triax {

// Throws if the folder cannot be written into, or made. It changes nothing.
void check_output_folder(const Path& folder);

// Makes a folder and those above it. At the end of the scope it removes those that are still empty.
class OutputFolder {
 public:
  explicit OutputFolder(const Path& folder);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

 private:
  std::vector<Path> made_;  // the innermost first
};

// The outputs lie in one folder, and the first names the lease. What they replace keeps its
// permissions. Without a commit, everything is put back as it was: by the destructor, or after a
// kill by the next Publication with the same first output.
class Publication {
 public:
  // Throws if what has the outputs' names must not be replaced.
  using Check = std::function<void()>;

  // Throws InputError if another job has the outputs. `check` is called now, and again in commit().
  explicit Publication(std::vector<Path> outputs, Check check = [] {});
  ~Publication();

  // Whether a job is publishing these outputs, or was stopped while it did.
  static bool is_unfinished(const std::vector<Path>& outputs);

  // Files get their names in the order in which they were opened. The last one's name is the first
  // to be vacated, so it never stands beside an incomplete or mixed set.
  AtomicFile& open(const Path& output);

  // If the only output is a folder: the folder to fill. It can replace only an empty one.
  Path open_folder();

  void commit();

 private:
  void commit_several_files();
  void tidy() const;

  std::vector<Path> outputs_;
  Check check_;
  OutputFolder folder_;
  Lease lease_;
  std::vector<Path> opened_;
  std::deque<AtomicFile> files_;  // of opened_
  Path partial_folder_;
};

}  // namespace triax
