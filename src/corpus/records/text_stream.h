// A text file as a stream in one form: decompressed, in UTF-8 without a byte-order mark, and with
// "\n" for every line end. It is not validated: its reader reports invalid bytes with their line.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/unicode.h"
#include "corpus/records/byte_source.h"

namespace triax::corpus {

constexpr int64_t max_whole_text_bytes = int64_t{1} << 30;

// Judges by the start of a stream.
bool looks_binary(std::string_view start);

struct InvalidByte {
  int64_t line = 0;
  std::string message;  // without the place
};

std::optional<InvalidByte> find_invalid_byte(std::string_view text, int64_t first_line = 1);

// Throws InputError if `bytes` passes max_whole_text_bytes.
void check_whole_size(const Path& file, int64_t bytes);

// Throws InputError if the file is damaged, is not UTF-8 or passes the limit.
std::string read_whole_text(const Path& file);

class TextStream {
 public:
  explicit TextStream(const Path& path, Checksum checksum = Checksum::last)
      : source_(path, checksum) {}

  // Appends the next block; false at the end. Throws what ByteSource throws.
  bool append_to(std::string& text);

  // After a DamageError, whether more text may follow.
  bool can_go_on() const { return !source_.is_cut_off() && !decoder_.is_inside_character(); }

  int64_t stored_bytes_read() const { return source_.stored_bytes_read(); }

 private:
  ByteSource source_;
  TextDecoder decoder_;
  bool after_return_ = false;  // the last byte was "\r"
};

// The part of a stream that has been read but not yet taken, for splitting it into records. Damage
// ends the stream without an exception, so that the records before it can still be taken.
class TextBuffer {
 public:
  // Reads the first few KiB. A binary file counts as damage, with `advice` in the message.
  TextBuffer(const Path& file, Checksum checksum, std::string_view advice = convert_advice);
  static TextBuffer of(std::string whole_text);

  std::string_view rest() const { return std::string_view(buffer_).substr(taken_); }
  int64_t line() const { return line_; }  // where the rest starts
  bool ended() const { return ended_; }   // nothing follows the rest
  const std::string& damage() const { return damage_; }
  int64_t stored_bytes_read() const { return stream_ ? stream_->stored_bytes_read() : 0; }

  // Reading more when the rest is longer than `bytes` is damage.
  void set_limit(int64_t bytes, std::string_view subject, std::string_view advice);
  void fail(std::string cause);  // drops the rest
  void drop_unfinished_line();

  // If the damage is a compressed member, goes on after it. Lines that lay partly in it are
  // dropped.
  bool skip_damaged_member();

  // The damage of each member that was skipped is given once.
  bool has_skipped_member() const { return !skipped_members_.empty(); }
  std::string take_skipped_member();

  // These invalidate earlier views. `read_more` is false at the end and at damage, and
  // `skip_any_of` if nothing else is left.
  bool read_more();
  void read_at_least(size_t bytes);
  bool skip_any_of(std::string_view bytes);

  std::string_view take(size_t size);
  std::string_view take_line(size_t size);  // of a known size, which spares counting its line ends

 private:
  static constexpr std::string_view convert_advice =
      "convert it to JSON Lines or plain text, which may be compressed with gzip or zstd";

  TextBuffer() = default;

  std::unique_ptr<TextStream> stream_;
  std::string buffer_;
  size_t taken_ = 0;
  int64_t line_ = 1;
  bool ended_ = false;
  std::string damage_;
  bool can_go_on_ = false;       // after the damage
  bool is_inside_line_ = false;  // at the end of what has been read
  std::deque<std::string> skipped_members_;
  int64_t limit_ = max_whole_text_bytes;
  std::string limit_message_;
};

}  // namespace triax::corpus
