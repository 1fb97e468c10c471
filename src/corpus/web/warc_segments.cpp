#include "corpus/web/warc_segments.h"

#include <fmt/core.h>

#include <utility>

namespace triax::corpus {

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

}  // namespace triax::corpus
