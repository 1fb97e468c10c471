// The token files of one source, read as if they were one.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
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

  // From now on documents are read with this start token, whether or not their files have it.
  // Given none, they are read without the one that `triax tokenize` wrote. Gives a file that this
  // changes, if there is one. Conversations stay as their template made them.
  const TokenFile* start_documents_with(std::optional<int32_t> token, int64_t vocab_size);

  int64_t count() const override { return documents_before_.back(); }
  int64_t tokens() const override { return tokens_before_.back(); }
  Range document(int64_t index) const override;
  void release_pages_near(int64_t place) const override;

  const std::vector<TokenFile>& files() const { return files_; }
  const std::string& fingerprint() const { return fingerprint_; }

  // From positions in this source to positions in its files, and back.
  void add_by_file(const RangeSet& ranges, RangesByFile& by_file) const;
  RangeSet own_ranges(const RangesByFile& by_file) const;

  // As TokenFile::read, within one document.
  void read(int64_t first, std::span<int32_t> ids, int64_t vocab_size) const;

  bool has_conversations() const { return files_.front().has_conversations(); }
  std::string_view learned(Range places) const;  // as TokenFile's, within one conversation

 private:
  // How each document of a file differs from what is stored.
  struct StartEdit {
    int64_t dropped = 0;  // 1 if its first token is left out
    std::optional<int32_t> added;

    int64_t growth() const { return (added ? 1 : 0) - dropped; }
  };

  std::vector<TokenFile> files_;
  std::vector<StartEdit> edits_;              // by file
  std::vector<int64_t> documents_before_{0};  // each file, and then the end
  std::vector<int64_t> tokens_before_{0};
  std::vector<uint64_t> file_keys_;
  std::string fingerprint_;
};

}  // namespace triax::corpus
