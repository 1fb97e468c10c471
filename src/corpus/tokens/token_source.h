// The token files of one source, read as if they were one.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "corpus/tokens/split.h"
#include "corpus/tokens/token_file.h"

namespace triax::corpus {

// Tokens within files, by a key of each file's content. Copies within one source have their own
// keys.
using RangesByFile = std::map<uint64_t, std::vector<Range>>;

class TokenSource final : public Documents {
 public:
  explicit TokenSource(const std::vector<Path>& prefixes);

  int64_t count() const override { return documents_before_.back(); }
  int64_t tokens() const override { return tokens_before_.back(); }
  Range document(int64_t index) const override;

  const std::vector<TokenFile>& files() const { return files_; }
  const std::string& fingerprint() const { return fingerprint_; }

  // From positions in this source to positions in its files, and back.
  void add_by_file(const RangeSet& ranges, RangesByFile& by_file) const;
  RangeSet own_ranges(const RangesByFile& by_file) const;

  // As TokenFile::read, within one document.
  void read(int64_t first, std::span<int32_t> ids, int64_t vocab_size) const;

 private:
  std::vector<TokenFile> files_;
  std::vector<int64_t> documents_before_{0};  // each file, and then the end
  std::vector<int64_t> tokens_before_{0};
  std::vector<uint64_t> file_keys_;
  std::string fingerprint_;
};

}  // namespace triax::corpus
