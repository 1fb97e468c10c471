// Making folders, and what goes with replacing a file or a folder.
#pragma once

#include <string>
#include <system_error>
#include <vector>

#include "base/files.h"

namespace triax {

// Throws Error if `cause` is a full or failing disk, and otherwise InputError, since the path is
// then at fault.
[[noreturn]] void fail_to_create(const std::string& message, std::error_code cause);

// Makes the folder and those above it, unless they exist.
void make_folders(const Path& folder);

// Gives `replacement` the mode, ACLs, owner and group of `old`, as far as the user and the file
// system allow. Does nothing if `old` does not exist.
void copy_permissions(const Path& old, const Path& replacement);

// PATH.partial-N, under which this thread writes what is to become `path`.
Path partial_path(const Path& path);

// All of the form PATH.partial-N that exist, such as those of killed jobs.
std::vector<Path> find_partials(const Path& path);

// Removes them as far as it can. The caller's lock must keep other writers of `path` out.
void remove_partials(const Path& path);

}  // namespace triax
