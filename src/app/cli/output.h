// Care for what a command's --output names, so that nothing is replaced unasked or left half made.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "base/files.h"

namespace triax::app {

// Refuses an output that is a folder or one of the inputs, or that exists without `overwrite`.
// Call it again just before they get their names: another job may have been quicker.
void check_outputs(const std::vector<Path>& outputs, bool overwrite,
                   const std::vector<Path>& inputs = {});

// Syncs the files, checks `outputs`, which are their names, once more, and commits them.
void commit_outputs(std::deque<AtomicFile>& files, const std::vector<Path>& outputs,
                    bool overwrite);

// Writes and commits the files, each with the contents of the same index.
void write_outputs(const std::vector<Path>& outputs, const std::vector<std::string>& contents,
                   bool overwrite);

// None without a folder.
std::vector<Path> files_in(const std::optional<Path>& folder, std::vector<Path> names);

// After this, the first SIGINT, SIGTERM or SIGHUP makes `stop_if_interrupted` throw, so that
// unfinished files are removed. The same signal again ends the process at once.
void catch_interruptions();
void stop_if_interrupted();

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

}  // namespace triax::app
