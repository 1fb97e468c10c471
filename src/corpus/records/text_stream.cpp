#include "corpus/records/text_stream.h"

#include <algorithm>
#include <utility>

#include "base/format.h"

namespace triax::corpus {
namespace {

constexpr std::string_view not_text = "is not text in UTF-8, or in UTF-16 with a byte-order mark";

int64_t count_line_ends(std::string_view text) {
  constexpr size_t block = 128;  // a fixed length and a narrow sum let the compiler use vectors
  int64_t count = 0;
  for (; text.size() >= block; text.remove_prefix(block)) {
    uint8_t in_block = 0;
    for (size_t i = 0; i < block; ++i) in_block += text[i] == '\n' ? 1 : 0;
    count += in_block;
  }
  return count + std::ranges::count(text, '\n');
}

// Without holding the text. It stops at damage, and soon after the limit.
int64_t measure_text(const Path& file) {
  int64_t bytes = 0;
  try {
    std::string block;
    for (TextStream stream(file); bytes <= max_whole_text_bytes && stream.append_to(block);) {
      bytes += std::ssize(block);
      block.clear();
    }
  } catch (const DamageError&) {
    return bytes;  // reading it will report the place
  }
  return bytes;
}

}  // namespace

bool looks_binary(std::string_view start) {
  constexpr size_t inspected = 1024;
  const bool bzip2 = start.starts_with("BZh") && start.find("1AY&SY") == 4;
  return bzip2 || start.starts_with("%PDF-") ||
         start.substr(0, inspected).find('\0') != std::string_view::npos;
}

std::optional<InvalidByte> find_invalid_byte(std::string_view text, int64_t first_line) {
  const std::optional<size_t> offset = find_invalid_utf8(text);
  if (!offset) return std::nullopt;
  return InvalidByte{first_line + count_line_ends(text.substr(0, *offset)),
                     fmt::format("the byte 0x{:02X} is not valid UTF-8; convert the file to UTF-8",
                                 static_cast<uint8_t>(text[*offset]))};
}

void check_whole_size(const Path& file, int64_t bytes) {
  if (bytes <= max_whole_text_bytes) return;
  throw InputError("{}: passes the limit of {}; use a part of it", file.string(),
                   format_bytes(max_whole_text_bytes));
}

std::string read_whole_text(const Path& file) {
  std::error_code ignored;
  const int64_t size = is_regular_file(file, ignored) ? measure_text(file) : 0;
  check_whole_size(file, size);
  std::string text;
  text.reserve(size);
  try {
    for (TextStream stream(file); stream.append_to(text);) check_whole_size(file, std::ssize(text));
  } catch (const DamageError& error) {
    throw InputError("{}:{}: {}", file.string(), 1 + count_line_ends(text), error.what());
  }
  if (looks_binary(text)) throw InputError("{}: {}; convert it", file.string(), not_text);
  if (const auto invalid = find_invalid_byte(text)) {
    throw InputError("{}:{}: {}", file.string(), invalid->line, invalid->message);
  }
  return text;
}

bool TextStream::append_to(std::string& text) {
  std::string_view block = source_.next_block();
  if (block.empty()) {
    if (!decoder_.is_inside_character()) return false;
    throw DamageError("the UTF-16 text is cut off inside a character; fetch the file again");
  }
  for (block = decoder_.decode(block); !block.empty();) {
    if (after_return_ && block[0] == '\n') block.remove_prefix(1);
    const size_t end = std::min(block.find('\r'), block.size());
    text += block.substr(0, end);
    after_return_ = end < block.size();
    if (after_return_) text += '\n';
    block.remove_prefix(std::min(end + 1, block.size()));
  }
  return true;
}

TextBuffer::TextBuffer(const Path& file, Checksum checksum, std::string_view advice)
    : stream_(std::make_unique<TextStream>(file, checksum)) {
  do {
    read_at_least(4096);  // the format is known by the first sound text
  } while (buffer_.empty() && skip_damaged_member());
  if (looks_binary(buffer_)) fail(fmt::format("this {}; {}", not_text, advice));
}

TextBuffer TextBuffer::of(std::string whole_text) {
  TextBuffer text;
  text.buffer_ = std::move(whole_text);
  text.ended_ = true;
  return text;
}

void TextBuffer::set_limit(int64_t bytes, std::string_view subject, std::string_view advice) {
  limit_ = bytes;
  limit_message_ =
      fmt::format("{} passes the limit of {}; {}", subject, format_bytes(bytes), advice);
}

void TextBuffer::fail(std::string cause) {
  buffer_.resize(taken_);
  ended_ = true;
  can_go_on_ = false;
  damage_ = std::move(cause);
}

bool TextBuffer::skip_damaged_member() {
  if (!std::exchange(can_go_on_, false)) return false;
  skipped_members_.push_back(std::exchange(damage_, {}));
  taken_ = buffer_.size();
  ended_ = false;
  ++line_;
  // Members that start inside a line, as bgzip's do, are taken to end inside one too.
  for (bool is_broken = is_inside_line_; is_broken && read_more();) {
    is_broken = !take(std::min(rest().find('\n'), rest().size()) + 1).ends_with('\n');
  }
  return true;
}

std::string TextBuffer::take_skipped_member() {
  std::string damage = std::move(skipped_members_.front());
  skipped_members_.pop_front();
  return damage;
}

void TextBuffer::drop_unfinished_line() { buffer_.resize(taken_ + (rest().rfind('\n') + 1)); }

bool TextBuffer::read_more() {
  if (!ended_ && std::ssize(rest()) > limit_) fail(limit_message_);
  if (ended_) return false;
  buffer_.erase(0, std::exchange(taken_, 0));
  try {
    ended_ = !stream_->append_to(buffer_);
    if (!buffer_.empty()) is_inside_line_ = buffer_.back() != '\n';
  } catch (const DamageError& error) {
    damage_ = error.what();
    can_go_on_ = stream_->can_go_on();
    ended_ = true;
  }
  return !ended_;
}

void TextBuffer::read_at_least(size_t bytes) {
  while (rest().size() < bytes && read_more()) {
  }
}

bool TextBuffer::skip_any_of(std::string_view bytes) {
  do {
    take(rest().find_first_not_of(bytes));
  } while (rest().empty() && read_more());
  return !rest().empty();
}

std::string_view TextBuffer::take(size_t size) {
  const std::string_view text = rest().substr(0, size);
  line_ += count_line_ends(text);
  taken_ += text.size();
  return text;
}

std::string_view TextBuffer::take_line(size_t size) {
  const std::string_view text = rest().substr(0, size);
  ++line_;
  taken_ += size + 1;
  return text;
}

}  // namespace triax::corpus
