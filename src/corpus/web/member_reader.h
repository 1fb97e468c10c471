// A WARC file as decoded pieces. Unlike ByteSource, it tells where gzip members and zstd frames
// start and end, and after a damaged one it goes on with the next. Pipes work too.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/descriptors.h"
#include "corpus/records/decompressor.h"

namespace triax::corpus {

// An uncompressed file counts as one member.
struct MemberPiece {
  std::string_view bytes;  // valid until the next piece is read
  int64_t member = 0;      // the offset of its member in the stored file
  bool first = false;      // of its member
  bool verified = false;   // no checksum is outstanding for the bytes up to here
  std::string fault;       // if not empty, why the member breaks off after `bytes`
};

class MemberReader {
 public:
  explicit MemberReader(Path path) : file_(std::move(path)) {}

  std::optional<MemberPiece> next();

  bool is_compressed() const { return decoder_ != nullptr; }
  int64_t stored_bytes_read() const { return window_start_ + std::ssize(window_); }

 private:
  std::string_view unread(size_t wanted = 1);
  bool read_block();
  void choose_coding();
  std::string read_dictionary();
  bool start_member();
  void decode(MemberPiece& piece);
  void step_back();

  ReadableFile file_;
  std::string window_;  // stored bytes: those not yet decoded, and some before them
  int64_t window_start_ = 0;
  int64_t position_ = 0;
  int64_t bytes_repeated_ = 0;

  Coding coding_ = Coding::gzip;
  std::unique_ptr<Decompressor> decoder_;  // null if the file is not compressed
  std::string output_;
  int64_t member_ = 0;
  bool inside_member_ = false;
  bool searching_ = false;  // for the member after a damaged one
};

}  // namespace triax::corpus
