// One interface to the decompressors for input files, WARC members and HTTP bodies.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace triax::corpus {

enum class Coding : uint8_t { gzip, zlib, raw_deflate, brotli, zstd };

// The bytes that start every member; empty for a coding that has none.
constexpr std::string_view member_magic(Coding coding) {
  if (coding == Coding::gzip) return "\x1f\x8b\x08";
  return coding == Coding::zstd ? "\x28\xb5\x2f\xfd" : "";
}

constexpr bool is_skippable_frame(std::string_view bytes) {  // of zstd
  return bytes.size() >= 4 && (bytes[0] & 0xf0) == 0x50 && bytes.substr(1, 3) == "\x2a\x4d\x18";
}

// Decodes one member (gzip's word; a frame in zstd) at a time.
class Decompressor {
 public:
  struct Step {
    size_t written = 0;
    bool ended = false;  // the member is complete and its checksum, if it has one, is right
    const char* fault = nullptr;
  };

  Decompressor() = default;
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  virtual ~Decompressor() = default;

  // Takes bytes from the front of `input` until it is empty, `output` is full or the member ends.
  virtual Step run(std::string_view& input, std::span<char> output) = 0;

  // Prepares for another member, after an end or a fault.
  virtual void restart() = 0;
};

// Only zstd takes the last two. A `window_log` of 0 keeps its own limit of 128 MiB, which bounds
// the memory that a stranger's data can ask for.
std::unique_ptr<Decompressor> make_decompressor(Coding coding, std::string_view dictionary = {},
                                                int window_log = 0);

struct Decoded {
  std::string bytes;
  bool ended = false;  // if not, and without a fault, the input is cut off or the limit is passed
  const char* fault = nullptr;
  size_t unread = 0;  // bytes of the input
};

// Decodes all members in a row. It stops soon after the output passes `limit` bytes.
Decoded decode_all(Coding coding, std::string_view input, size_t limit);

}  // namespace triax::corpus
