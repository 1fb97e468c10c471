#include "corpus/tokens/token_paths.h"

#include <set>

#include "base/error.h"
#include "corpus/tokens/token_file.h"

namespace triax::corpus {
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
  // A pair wins over a folder of its very name; a glob takes both.
  std::error_code ignored;
  if (!prefixes.empty() && exists(path, ignored)) return prefixes;

  for (const Path& match : expand_glob(path)) {
    if (!is_directory(match, ignored)) {
      insert_prefix_of(match, prefixes);
      continue;
    }
    for (const Path& file : expand_glob(match / "*")) insert_prefix_of(file, prefixes);
  }
  return prefixes;
}

// "a/{x,y}" as "a/x" and "a/y", so that an arm that matches nothing shows. Other paths stay whole.
std::vector<Path> brace_arms(const Path& path) {
  const std::string& text = path.native();
  const size_t open = text.rfind('{');
  const size_t close = text.find('}', open);
  std::error_code ignored;
  if (close == std::string::npos || exists(Path(text.substr(0, text.find('/', close))), ignored) ||
      exists(token_path(path, ".idx"), ignored)) {
    return {path};
  }
  std::vector<Path> arms;
  for (size_t first = open + 1; first <= close;) {
    const size_t end = text.find_first_of(",}", first);
    arms.emplace_back(text.substr(0, open) + text.substr(first, end - first) +
                      text.substr(close + 1));
    first = end + 1;
  }
  return arms;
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
    std::set<Path> matches;
    for (const Path& arm : brace_arms(path)) {
      std::set<Path> found = match_prefixes(arm);
      if (found.empty()) {
        throw InputError(
            "{}: no token files (PREFIX.bin and PREFIX.idx) match {}; check the path, or make them "
            "from text with `triax tokenize`",
            owner, arm.string());
      }
      matches.merge(found);
    }
    for (const Path& prefix : matches) {
      if (seen.insert(token_file_identity(prefix)).second) prefixes.push_back(prefix);
    }
  }
  return prefixes;
}

}  // namespace triax::corpus
