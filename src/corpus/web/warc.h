// Reads the records of WARC, WET and WAT files, uncompressed or in gzip or zstd, as a stream.
// Damage comes out as a record that gives its cause, and reading goes on after it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/files.h"

namespace triax::corpus {

constexpr int64_t max_warc_block_bytes = int64_t{64} << 20;

struct WarcRecord {
  // "byte 1234": where it, or its member, starts in the stored file. A record further inside a
  // member is at "byte 1234+56", with the decoded bytes before it. No two records share a place.
  std::string place;
  std::string damage;  // if not empty, the cause; the other fields but `place` mean nothing

  // All valid UTF-8. The type is in lower case; the id and URL have no angle brackets.
  std::string type, id, url, date, content_type;
  bool truncated = false;  // the crawler kept only the start of the block
  std::string block;
};

class WarcSegments;

class WarcReader {
 public:
  explicit WarcReader(const Path& path);  // throws InputError if it cannot be opened
  WarcReader(WarcReader&&) noexcept;
  WarcReader& operator=(WarcReader&&) noexcept;
  ~WarcReader();

  std::optional<WarcRecord> next();

  int64_t stored_bytes_read() const;

 private:
  std::unique_ptr<WarcSegments> input_;
  bool lost_ = false;  // damage was reported, and no record has started since
};

}  // namespace triax::corpus
