// A file or pipe as a stream of bytes, with gzip or zstd undone. Compression is known by content.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "base/descriptors.h"
#include "base/error.h"
#include "corpus/records/decompressor.h"

namespace triax::corpus {

// A damaged part of the input. The message gives the cause; whoever catches it knows the place.
class DamageError : public InputError {
 public:
  using InputError::InputError;
};

class ByteSource {
 public:
  explicit ByteSource(Path path);

  // The next block, valid until the next call; empty only at the end. Throws DamageError once all
  // that comes before the damage has been given.
  std::string_view next_block();

  int64_t stored_bytes_read() const { return stored_bytes_read_; }

 private:
  void read_stored_block();

  ReadableFile file_;
  int64_t stored_bytes_read_ = 0;
  std::unique_ptr<char[]> buffers_;  // a stored block, then a decompressed one
  std::string_view stored_;          // what is left of the stored block
  std::unique_ptr<Decompressor> decompressor_;
  Coding coding_ = Coding::gzip;
  bool inside_member_ = false;   // the file may not end here
  const char* fault_ = nullptr;  // once it is set, nothing more can be read
};

}  // namespace triax::corpus
