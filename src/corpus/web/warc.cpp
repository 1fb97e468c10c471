#include "corpus/web/warc.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/error.h"
#include "base/text_tools.h"
#include "base/unicode.h"
#include "corpus/web/http.h"

namespace triax::corpus {
namespace {

constexpr size_t max_warc_header_bytes = size_t{1} << 20;
// How far to read on, past something suspect, to learn whether its member is damaged.
constexpr size_t fault_horizon_bytes = size_t{1} << 20;

struct WarcHeader {
  HeaderFields fields;
  std::string_view closing;  // two line ends of the kind that it uses
  uint64_t block_bytes = 0;
  std::string damage;
};

// False if the segment holds nothing else.
bool skip_padding(WarcSegments& input) {
  while (true) {
    const std::string_view bytes = input.peek(1);
    const size_t padding = bytes.find_first_not_of(std::string_view("\r\n\0", 3));
    input.skip(std::min(padding, bytes.size()));
    if (bytes.empty() || padding != std::string_view::npos) return !bytes.empty();
  }
}

// To the next version line, which after a cut need not start a line, or else to the segment's end.
bool skip_to_record(WarcSegments& input) {
  while (true) {
    const std::string_view bytes = input.peek(max_warc_version_bytes);
    if (bytes.empty()) return false;
    if (starts_with_warc_version(bytes)) return true;
    const size_t all_but_a_prefix = std::max<size_t>(bytes.size(), 5) - 4;
    input.skip(std::min(bytes.find("WARC/", 1), all_but_a_prefix));
  }
}

// The line at `start`, with its end. Empty if the segment or the room for a header ends first.
std::string_view peek_header_line(WarcSegments& input, size_t start) {
  for (size_t searched = start; searched < max_warc_header_bytes;) {
    const std::string_view bytes = input.peek(searched + 1).substr(0, max_warc_header_bytes);
    if (bytes.size() == searched) break;
    const size_t end = bytes.find('\n', searched);
    if (end != std::string_view::npos) return bytes.substr(start, end + 1 - start);
    searched = bytes.size();
  }
  return {};
}

std::string check_warc_fields(WarcHeader& header) {
  for (const std::string_view name : {"WARC-Type", "Content-Length"}) {
    if (header.fields.first(ascii_lowered(name)).empty()) {
      return fmt::format("the record's header has no {}", name);
    }
  }
  const std::string_view length = header.fields.first("content-length");
  const auto parsed =
      std::from_chars(length.data(), length.data() + length.size(), header.block_bytes);
  if (parsed.ec != std::errc() || parsed.ptr != length.data() + length.size()) {
    return "the record's Content-Length is not a number of bytes";
  }
  return {};
}

// Moves past the header, or to where another record starts inside it.
WarcHeader read_warc_header(WarcSegments& input) {
  WarcHeader header;
  std::string_view line = peek_header_line(input, 0);
  header.closing = line.ends_with("\r\n") ? "\r\n\r\n" : "\n\n";
  size_t size = line.size();
  size_t inner_record = 0;
  while (header.damage.empty()) {
    line = peek_header_line(input, size);
    if (line == "\n" || line == "\r\n") break;
    const size_t version = line.rfind("WARC/");
    if (version != std::string_view::npos && starts_with_warc_version(line.substr(version))) {
      inner_record = size + version;
    }
    size += line.size();
    if (line.empty()) {
      header.damage = "the record's header is cut off, or longer than the limit of 1 MiB";
    } else if (!header.fields.add_line(line)) {
      header.damage = "the record's header has a line that is not \"Name: value\"";
    }
  }
  if (header.damage.empty()) {
    size += line.size();
    // A URL may end as a version line does, but then no field comes twice.
    const bool merged = inner_record > 0 && header.fields.all("warc-type").size() > 1;
    header.damage = merged ? "the record's header is cut off" : check_warc_fields(header);
  }
  input.skip(!header.damage.empty() && inner_record > 0 ? inner_record : size);
  return header;
}

// The block is only looked at, so that the records that a wrong length covers can still be read.
std::string check_warc_block(WarcSegments& input, const WarcHeader& header, bool opens_segment) {
  const uint64_t size = header.block_bytes;
  if (size > max_warc_block_bytes) {
    return fmt::format("the record has {} bytes, more than the limit of {} MiB", size,
                       max_warc_block_bytes >> 20);
  }
  constexpr size_t after_bytes = 64;
  const std::string_view bytes = input.peek(size + after_bytes);
  if (bytes.size() < size) {
    return fmt::format("the record is cut off, or its Content-Length of {} is wrong", size);
  }
  const std::string_view after = bytes.substr(size, after_bytes);
  const size_t gap = std::min(after.find_first_not_of("\r\n"), after.size());
  const bool closed = after.starts_with(header.closing);
  const bool followed = starts_with_warc_version(after.substr(gap));
  if (closed && followed) return {};
  if (!closed && !followed && gap < after.size()) {
    return fmt::format("the record does not end after its Content-Length of {}", size);
  }
  if (!opens_segment || input.is_verified(size)) return {};
  // No other record follows in its member, so the member's checksum decides whether it is sound.
  input.peek(size + fault_horizon_bytes);
  return input.is_verified(size) ? std::string() : input.fault();
}

std::string_view without_angle_brackets(std::string_view text) {
  const bool wrapped = text.starts_with('<') && text.ends_with('>');
  return wrapped ? text.substr(1, text.size() - 2) : text;
}

void take_warc_record(WarcSegments& input, const WarcHeader& header, WarcRecord& record) {
  const HeaderFields& fields = header.fields;
  record.type = to_valid_utf8(ascii_lowered(fields.first("warc-type")));
  record.id = to_valid_utf8(without_angle_brackets(fields.first("warc-record-id")));
  record.url = to_valid_utf8(without_angle_brackets(fields.first("warc-target-uri")));
  record.date = to_valid_utf8(fields.first("warc-date"));
  record.content_type = to_valid_utf8(fields.first("content-type"));
  record.truncated = !fields.all("warc-truncated").empty();
  record.segment_number = parse_whole_number(fields.first("warc-segment-number")).value_or(0);
  record.origin_id = to_valid_utf8(without_angle_brackets(fields.first("warc-segment-origin-id")));
  record.total_length = parse_whole_number(fields.first("warc-segment-total-length"));
  record.block = input.peek(header.block_bytes).substr(0, header.block_bytes);
  input.skip(header.block_bytes);
}

// What a broken member gave after a bad record is dropped: it may be the stored bytes of the next
// members, whose records would then come twice.
void blame_broken_member(WarcSegments& input, WarcRecord& record) {
  const size_t rest = input.peek(fault_horizon_bytes).size();
  if (input.fault().empty() || input.is_verified(1)) return;
  record.damage = input.fault();
  input.skip(rest);
}

// Always advances. Damage that follows reported damage, with no whole header between them, is not
// reported again, and `lost` stays set.
WarcRecord read_warc_record(WarcSegments& input, bool& lost) {
  WarcRecord record{.place = input.place()};
  const bool opens_segment = input.offset() == 0;
  if (starts_with_warc_version(input.peek(max_warc_version_bytes))) {
    const WarcHeader header = read_warc_header(input);
    if (opens_segment || header.damage.empty()) lost = false;
    record.damage =
        header.damage.empty() ? check_warc_block(input, header, opens_segment) : header.damage;
    if (record.damage.empty()) take_warc_record(input, header, record);
  } else {
    record.damage = "no WARC record starts here";
    input.skip(1);
  }
  if (!record.damage.empty() && opens_segment) blame_broken_member(input, record);
  return record;
}

}  // namespace

bool starts_with_warc_version(std::string_view bytes) {
  if (!bytes.starts_with("WARC/1.") && !bytes.starts_with("WARC/0.")) return false;
  const std::string_view rest = bytes.substr(0, max_warc_version_bytes).substr(7);
  const size_t digits = rest.find_first_not_of("0123456789");
  if (digits == 0 || digits == std::string_view::npos) return false;
  return rest[digits] == '\n' || rest.substr(digits).starts_with("\r\n");
}

bool WarcSegments::next_segment() {
  if (!piece_) piece_ = members_.next();
  if (!piece_) return false;
  member_ = piece_->member;
  offset_ = verified_ = 0;
  ended_ = false;
  take_piece();
  return true;
}

std::string_view WarcSegments::peek(size_t wanted) {
  while (buffer_.size() - used_ < wanted && !ended_) {
    piece_ = members_.next();
    // If a member fails at its first byte, the record before it is still sound.
    ended_ = !piece_ ||
             (piece_->first && (starts_with_warc_version(piece_->bytes) || !piece_->fault.empty()));
    if (!ended_) take_piece();
  }
  return std::string_view(buffer_).substr(used_);
}

void WarcSegments::skip(size_t count) {
  used_ += count;
  offset_ += static_cast<int64_t>(count);
}

std::string WarcSegments::place() const {
  if (offset_ == 0 || !members_.is_compressed()) return fmt::format("byte {}", member_ + offset_);
  return fmt::format("byte {}+{}", member_, offset_);
}

bool WarcSegments::is_verified(size_t count) const {
  return std::cmp_less_equal(offset_ + count, verified_);
}

void WarcSegments::take_piece() {
  // Only when half is used, so that each byte moves a bounded number of times.
  if (2 * used_ >= buffer_.size()) {
    buffer_.erase(0, std::exchange(used_, 0));
    constexpr size_t usual_bytes = size_t{4} << 20;
    if (buffer_.capacity() > usual_bytes + 4 * buffer_.size()) buffer_.shrink_to_fit();
  }
  buffer_ += piece_->bytes;
  if (piece_->verified) verified_ = offset_ + static_cast<int64_t>(buffer_.size() - used_);
  fault_ = std::move(piece_->fault);
  ended_ = !fault_.empty();
  piece_.reset();
}

std::optional<WarcRecord> WarcReader::next() {
  while (true) {
    WarcRecord record;
    if (lost_ ? skip_to_record(input_) : skip_padding(input_)) {
      record = read_warc_record(input_, lost_);
    } else if (!lost_ && !input_.fault().empty()) {
      record = {.place = input_.place(), .damage = input_.fault()};
    } else if (input_.next_segment()) {
      if (input_.peek(1).empty() && !input_.fault().empty()) lost_ = false;  // a member of its own
      continue;
    } else {
      return std::nullopt;
    }
    if (record.damage.empty() || !std::exchange(lost_, true)) return record;
  }
}

}  // namespace triax::corpus
