// Reads the records of WARC, WET and WAT files, uncompressed or in gzip or zstd, as a stream.
// Damage comes out as a record that gives its cause, and reading goes on after it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "corpus/records/member_reader.h"

namespace triax::corpus {

constexpr size_t max_warc_version_bytes = 12;

// Whether `bytes` start with a line such as "WARC/1.1".
bool starts_with_warc_version(std::string_view bytes);

// The decoded bytes of a WARC file, in segments that no record can cross. A segment ends at a
// damaged member and before a member that opens a record. So it is one record where each has its
// own member, and the whole file where that is one member or is not compressed.
class WarcSegments {
 public:
  explicit WarcSegments(const Path& path) : members_(path, Checksum::first, "WARC/") {}

  // Starts the next segment, once this one is used up. False at the end of the file.
  bool next_segment();

  // The bytes ahead: at least `wanted`, unless the segment ends first. Valid until the next peek.
  std::string_view peek(size_t wanted);
  void skip(size_t count);

  int64_t offset() const { return offset_; }  // decoded bytes since the segment's start
  std::string place() const;

  // Whether checksums have passed for the next `count` bytes.
  bool is_verified(size_t count) const;

  // Why the segment breaks off; empty if it does not, or if no peek has come that far.
  const std::string& fault() const { return fault_; }

  int64_t stored_bytes_read() const { return members_.stored_bytes_read(); }

 private:
  void take_piece();

  MemberReader members_;
  std::optional<MemberPiece> piece_;  // read, but not yet in the buffer
  std::string buffer_;
  size_t used_ = 0;  // of the buffer
  int64_t member_ = 0;
  int64_t offset_ = 0;
  int64_t verified_ = 0;
  bool ended_ = true;
  std::string fault_;
};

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

  // Of a record that the crawler stored in several segments.
  int64_t segment_number = 0;           // from 1
  std::string origin_id;                // that of the first segment
  std::optional<int64_t> total_length;  // of all their blocks; only the last has it
};

class WarcReader {
 public:
  explicit WarcReader(const Path& path) : input_(path) {}  // throws InputError if it cannot open

  std::optional<WarcRecord> next();

  int64_t stored_bytes_read() const { return input_.stored_bytes_read(); }

 private:
  WarcSegments input_;
  bool lost_ = false;  // damage was reported, and no record has started since
};

}  // namespace triax::corpus
