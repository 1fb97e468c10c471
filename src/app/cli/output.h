// Care for what a command's --output names, so that nothing is replaced unasked or left half made.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/publication.h"

namespace triax::app {

// Refuses an output that is not a file or is one of the inputs, or that exists without `overwrite`.
Publication::Check output_check(const std::vector<Path>& outputs, bool overwrite,
                                const std::vector<Path>& inputs = {});

// That check ahead of the work, for any rank. What an unfinished job left is not yet held against
// it.
void check_outputs(const std::vector<Path>& outputs, bool overwrite,
                   const std::vector<Path>& inputs = {});

// A Publication with that check, for one rank. Null without outputs.
std::unique_ptr<Publication> claim_outputs(const std::vector<Path>& outputs, bool overwrite,
                                           const std::vector<Path>& inputs = {});

// Writes the files, each with the contents of the same index, and commits them, the first one last.
void write_outputs(Publication& publication, const std::vector<Path>& outputs,
                   const std::vector<std::string>& contents);

// None without a folder.
std::vector<Path> files_in(const std::optional<Path>& folder, std::vector<Path> names);

// After this, the first SIGINT, SIGTERM or SIGHUP makes `stop_if_interrupted` throw, so that
// unfinished files are removed. The same signal again ends the process at once.
void catch_interruptions();
bool is_interrupted();
void stop_if_interrupted();

}  // namespace triax::app
