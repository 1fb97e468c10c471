// From the paths that a user gives to the prefixes of token files.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace triax::corpus {

// A path is a prefix, one of its files, a folder of token files, or a glob of any of these. The
// prefixes come in the order of the paths, sorted by name within each, and none comes twice. A path
// that matches nothing is an InputError that starts with `owner`.
std::vector<Path> find_token_files(const std::vector<Path>& paths, const std::string& owner);

// The same for all ways to name one token file.
Path token_file_identity(const Path& prefix);

}  // namespace triax::corpus
