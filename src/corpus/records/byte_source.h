// A file or pipe as a stream of bytes, with gzip or zstd undone. Compression is known by content.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"
#include "corpus/records/member_reader.h"

namespace triax::corpus {

// A damaged part of the input. The message gives the cause; whoever catches it knows the place.
class DamageError : public InputError {
 public:
  using InputError::InputError;
};

class ByteSource {
 public:
  explicit ByteSource(Path path, Checksum checksum = Checksum::last)
      : members_(std::move(path), checksum) {}

  // The next block, valid until the next call; empty only at the end. Throws DamageError once all
  // that comes before the damage has been given. The call after that goes on with the next member.
  std::string_view next_block();

  bool is_cut_off() const { return piece_.is_cut_off; }  // after a DamageError
  int64_t stored_bytes_read() const { return members_.stored_bytes_read(); }

 private:
  MemberReader members_;
  MemberPiece piece_;  // what has not been given of the last one
};

}  // namespace triax::corpus
