// Domains and URLs to keep out of a corpus.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace triax::corpus {

// It holds a 64-bit hash of each entry.
class BlockList {
 public:
  // A line of a list: a domain or a URL, also as hosts files and ad blockers write them, or a
  // comment. Throws an InputError without a place for anything else.
  void add(std::string_view line);
  void add_file(const Path& file);

  // Call it once, before the first search.
  void finish();

  // "domain", "subdomain" or "url", for the kind of entry that blocks it.
  std::optional<std::string_view> find(std::string_view url) const;

  int64_t memory() const { return static_cast<int64_t>(hashes_.capacity() * sizeof(uint64_t)); }

 private:
  bool has(std::string_view entry) const;

  std::vector<uint64_t> hashes_;
};

}  // namespace triax::corpus
