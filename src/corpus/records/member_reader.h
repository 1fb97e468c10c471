// A file or pipe as decoded pieces. It tells where gzip members and zstd frames start and end, and
// after a damaged one it goes on with the next. Compression is known by content.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/descriptors.h"
#include "corpus/records/decompressor.h"

namespace triax::corpus {

// When a member's checksum is compared. `last` suits a reader that takes the whole file and keeps
// nothing after damage. Under `first`, a member that fails gives no bytes, and one that is too
// large to hold is decoded twice.
enum class Checksum : uint8_t { first, last };

// An uncompressed file counts as one member.
struct MemberPiece {
  std::string_view bytes;       // valid until the next piece is read
  int64_t member = 0;           // the offset of its member in the stored file
  bool first = false;           // of its member
  bool verified = false;        // no checksum is outstanding for the bytes up to here
  std::string fault;            // if not empty, why the member breaks off after `bytes`
  bool is_cut_off = false;      // the fault is that the file ends
  bool is_false_start = false;  // the fault is part of the one before
};

class MemberReader {
 public:
  // `plain_start` is how the file starts if it is not compressed, where that is known.
  MemberReader(Path path, Checksum checksum, std::string_view plain_start = {})
      : file_(std::in_place, std::move(path)), checksum_(checksum), plain_start_(plain_start) {}

  std::optional<MemberPiece> next();

  bool is_compressed() const { return decoder_ != nullptr; }
  int64_t stored_bytes_read() const { return furthest_; }

 private:
  bool decode_more();
  std::string_view unread(size_t wanted = 1);
  bool read_block();
  void seek(int64_t position);
  void choose_coding();
  void copy_pipe_to_file();
  std::string read_dictionary();
  bool start_member();
  MemberPiece decode(size_t most_bytes);
  MemberPiece decode_checked();
  bool has_later_member() const;
  void step_back();

  std::optional<ReadableFile> file_;
  Checksum checksum_;
  std::string_view plain_start_;
  std::string window_;  // stored bytes: those not yet decoded, and some before them
  int64_t window_start_ = 0;
  int64_t position_ = 0;
  int64_t furthest_ = 0;
  int64_t bytes_repeated_ = 0;

  Coding coding_ = Coding::gzip;
  std::unique_ptr<Decompressor> decoder_;  // null if the file is not compressed
  std::unique_ptr<char[]> output_;
  MemberPiece held_;  // decoded, and not yet given
  int64_t member_ = 0;
  bool inside_member_ = false;  // more of it is to be decoded
  bool searching_ = false;      // for the member after a damaged one
};

}  // namespace triax::corpus
