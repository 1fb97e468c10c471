#include "corpus/web/member_reader.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"

namespace triax::corpus {
namespace {

constexpr size_t piece_bytes = size_t{1} << 16;
// How far a decoder may have run into the members after a damaged one before it notices.
constexpr int64_t look_back_bytes = int64_t{1} << 20;
constexpr size_t max_dictionary_bytes = size_t{16} << 20;

}  // namespace

std::optional<MemberPiece> MemberReader::next() {
  if (stored_bytes_read() == 0) choose_coding();
  if (!decoder_) {
    const std::string_view bytes = unread().substr(0, piece_bytes);
    if (bytes.empty()) return std::nullopt;
    const bool first = position_ == 0;
    position_ += std::ssize(bytes);
    return MemberPiece{.bytes = bytes, .first = first, .verified = true};
  }
  const bool first = !inside_member_;
  if (first && !start_member()) return std::nullopt;
  MemberPiece piece{.member = member_, .first = first};
  decode(piece);
  inside_member_ = !piece.verified && piece.fault.empty();
  if (!piece.fault.empty()) step_back();
  return piece;
}

// At least `wanted` bytes, unless the file ends first.
std::string_view MemberReader::unread(size_t wanted) {
  while (std::cmp_less(stored_bytes_read() - position_, wanted) && read_block()) {
  }
  return std::string_view(window_).substr(position_ - window_start_);
}

bool MemberReader::read_block() {
  const int64_t spare = position_ - window_start_ - (decoder_ ? look_back_bytes : 0);
  if (spare >= look_back_bytes) {
    window_.erase(0, spare);
    window_start_ += spare;
  }
  char block[piece_bytes];
  const std::string_view bytes = file_.read(block);
  window_ += bytes;
  return !bytes.empty();
}

// The earliest signature decides, so that damage to the first bytes does not lose the file.
void MemberReader::choose_coding() {
  const std::string_view start = unread(look_back_bytes);
  const size_t plain = start.find("WARC/");
  const size_t gzip = start.find(member_magic(Coding::gzip));
  const bool skips = start.size() >= 8 && is_skippable_frame(start);
  const size_t zstd = skips ? 0 : start.find(member_magic(Coding::zstd));
  if (plain <= std::min(gzip, zstd)) return;
  coding_ = gzip < zstd ? Coding::gzip : Coding::zstd;
  decoder_ = make_decompressor(coding_, read_dictionary());
  output_.resize(piece_bytes);
}

// A .warc.zst may open with a skippable frame that holds a dictionary, itself compressed or not.
std::string MemberReader::read_dictionary() {
  const std::string_view start = unread();
  if (start.size() < 8 || !is_skippable_frame(start) || start[0] != 0x5d) return {};
  uint32_t size = 0;
  std::memcpy(&size, &start[4], sizeof size);
  if (size > max_dictionary_bytes) return {};
  const std::string_view stored = unread(8 + size).substr(8, size);
  if (!stored.starts_with(member_magic(Coding::zstd))) return std::string(stored);
  return decode_all(Coding::zstd, stored, max_dictionary_bytes).bytes;
}

bool MemberReader::start_member() {
  const std::string_view magic = member_magic(coding_);
  while (true) {
    const std::string_view bytes = unread(magic.size());
    // Tape tools pad a file with zeros.
    const size_t found = searching_ ? bytes.find(magic) : bytes.find_first_not_of('\0');
    if (found != std::string_view::npos) {
      position_ += static_cast<int64_t>(found);
      break;
    }
    if (bytes.size() < magic.size()) return false;
    position_ += std::ssize(bytes) - (searching_ ? std::ssize(magic) - 1 : 0);
  }
  member_ = position_;
  searching_ = false;
  decoder_->restart();
  return true;
}

void MemberReader::decode(MemberPiece& piece) {
  const char* name = coding_ == Coding::gzip ? "gzip" : "zstd";
  size_t size = 0;
  while (size < output_.size() && !piece.verified && piece.fault.empty()) {
    std::string_view input = unread();
    const int64_t offered = std::ssize(input);
    const Decompressor::Step step = decoder_->run(input, std::span(output_).subspan(size));
    position_ += offered - std::ssize(input);
    size += step.written;
    piece.verified = step.ended;
    if (step.fault != nullptr) {
      piece.fault = fmt::format("the {} data is damaged ({})", name, step.fault);
    } else if (offered == 0 && step.written == 0 && !step.ended) {
      piece.fault = fmt::format("the {} data is cut off", name);
    }
  }
  piece.bytes = std::string_view(output_).substr(0, size);
}

// A member that was cut short takes the start of the next for its own data, so the search begins
// right after its first byte. A budget keeps the work linear when false members overlap.
void MemberReader::step_back() {
  const int64_t budget = 16 * stored_bytes_read() - bytes_repeated_;
  const int64_t target = std::max(member_ + 1, position_ - std::min(look_back_bytes, budget));
  bytes_repeated_ += std::max<int64_t>(position_ - target, 0);
  position_ = std::max(target, window_start_);
  searching_ = true;
}

}  // namespace triax::corpus
