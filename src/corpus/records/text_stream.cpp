#include "corpus/records/text_stream.h"

#include <algorithm>
#include <utility>

#include "base/format.h"

namespace triax::corpus {
namespace {

constexpr std::string_view not_text = "is not text in UTF-8, or in UTF-16 with a byte-order mark";

int64_t count_line_ends(std::string_view text) {
  int64_t count = 0;
  for (size_t at = text.find('\n'); at != std::string::npos; at = text.find('\n', at + 1)) ++count;
  return count;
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
  if (is_regular_file(file, ignored)) check_whole_size(file, static_cast<int64_t>(file_size(file)));
  std::string text;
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

TextBuffer::TextBuffer(const Path& file, std::string_view advice)
    : stream_(std::make_unique<TextStream>(file)) {
  read_at_least(4096);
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
  damage_ = std::move(cause);
}

void TextBuffer::drop_unfinished_line() { buffer_.resize(taken_ + (rest().rfind('\n') + 1)); }

bool TextBuffer::read_more() {
  if (!ended_ && std::ssize(rest()) > limit_) fail(limit_message_);
  if (ended_) return false;
  buffer_.erase(0, std::exchange(taken_, 0));
  try {
    ended_ = !stream_->append_to(buffer_);
  } catch (const DamageError& error) {
    damage_ = error.what();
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
