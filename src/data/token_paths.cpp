#include "data/token_paths.h"

#include <set>

#include "base/error.h"
#include "data/token_file.h"

namespace triax {
namespace {

// Either file of a pair counts, so that a pair that lacks the other is refused, not skipped.
void insert_prefix_of(Path file, std::set<Path>& prefixes) {
  if (file.extension() == ".idx" || file.extension() == ".bin") {
    prefixes.insert(file.replace_extension());
  }
}

std::set<Path> match_prefixes(const Path& path) {
  std::set<Path> prefixes;
  for (const char* ending : {".idx", ".bin"}) {
    for (const Path& file : expand_glob(token_path(path, ending))) insert_prefix_of(file, prefixes);
  }
  if (!prefixes.empty()) return prefixes;

  for (const Path& match : expand_glob(path)) {
    std::error_code ignored;
    if (!is_directory(match, ignored)) {
      insert_prefix_of(match, prefixes);
      continue;
    }
    for (const Path& file : expand_glob(match / "*")) insert_prefix_of(file, prefixes);
  }
  return prefixes;
}

}  // namespace

Path token_file_identity(const Path& prefix) {
  std::error_code error;
  const Path file = token_path(prefix, ".bin");
  const Path identity = weakly_canonical(file, error);
  return error ? file : identity;
}

std::vector<Path> find_token_files(const std::vector<Path>& paths, const std::string& owner) {
  if (paths.empty()) throw InputError("{} has no paths; give it those of its token files", owner);
  std::vector<Path> prefixes;
  std::set<Path> seen;
  for (const Path& path : paths) {
    const std::set<Path> matches = match_prefixes(path);
    if (matches.empty()) {
      throw InputError(
          "{}: no token files (PREFIX.bin and PREFIX.idx) match {}; check the path, or make them "
          "from text with `triax tokenize`",
          owner, path.string());
    }
    for (const Path& prefix : matches) {
      if (seen.insert(token_file_identity(prefix)).second) prefixes.push_back(prefix);
    }
  }
  return prefixes;
}

}  // namespace triax
