#include "corpus/records/member_reader.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/error.h"

namespace triax::corpus {
namespace {

constexpr size_t piece_bytes = size_t{1} << 16;
constexpr size_t max_held_bytes = size_t{4} << 20;
constexpr int long_window_log = 31;  // large dumps are often made with zstd --long=31
// How far a decoder may have run into the members after a damaged one before it notices.
constexpr int64_t look_back_bytes = int64_t{1} << 20;
constexpr size_t max_dictionary_bytes = size_t{16} << 20;

bool is_last_piece(const MemberPiece& piece) { return piece.verified || !piece.fault.empty(); }

// A zstd frame has one if its header says so (RFC 8878, Content_Checksum_Flag).
bool has_checksum(std::string_view member) {
  return !member.starts_with(member_magic(Coding::zstd)) || member.size() < 5 ||
         (member[4] & 4) != 0;
}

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
  while (held_.bytes.empty()) {
    if (!decode_more()) return std::nullopt;
    if (!held_.is_false_start) break;
  }
  if (held_.bytes.size() <= piece_bytes) return std::exchange(held_, {});
  MemberPiece piece{.bytes = held_.bytes.substr(0, piece_bytes),
                    .member = member_,
                    .first = std::exchange(held_.first, false)};
  held_.bytes.remove_prefix(piece_bytes);
  return piece;
}

// False at the end of the file.
bool MemberReader::decode_more() {
  const bool first = !inside_member_;
  if (first && !start_member()) return false;
  held_ = first && checksum_ == Checksum::first ? decode_checked() : decode(piece_bytes);
  held_.first = first;
  inside_member_ = !is_last_piece(held_);
  searching_ = !held_.fault.empty();
  if (searching_) step_back();
  return true;
}

// At least `wanted` bytes, unless the file ends first.
std::string_view MemberReader::unread(size_t wanted) {
  while (std::cmp_less(window_start_ + std::ssize(window_) - position_, wanted) && read_block()) {
  }
  return std::string_view(window_).substr(position_ - window_start_);
}

bool MemberReader::read_block() {
  const int64_t spare = position_ - window_start_ - (decoder_ ? look_back_bytes : 0);
  if (spare >= (decoder_ ? look_back_bytes : 1)) {
    window_.erase(0, spare);
    window_start_ += spare;
  }
  char block[piece_bytes];
  const std::string_view bytes = file_->read(block);
  window_ += bytes;
  furthest_ = std::max(furthest_, window_start_ + std::ssize(window_));
  return !bytes.empty();
}

void MemberReader::seek(int64_t position) {
  position_ = position;
  if (position >= window_start_) return;
  ensure(lseek(file_->descriptor, position, SEEK_SET) == position, "the file can be read again");
  file_->at_end = false;
  window_.clear();
  window_start_ = position;
}

// The earliest signature decides, so that damage to the first bytes does not lose the file.
void MemberReader::choose_coding() {
  const std::string_view start = unread(plain_start_.empty() ? 1 : look_back_bytes);
  const size_t plain = start.find(plain_start_);
  const size_t gzip = start.find(member_magic(Coding::gzip));
  const bool skips = start.size() >= 8 && is_skippable_frame(start);
  const size_t zstd = skips ? 0 : start.find(member_magic(Coding::zstd));
  if (const size_t packed = std::min(gzip, zstd); packed > 0 && plain <= packed) return;
  coding_ = gzip < zstd ? Coding::gzip : Coding::zstd;
  decoder_ = make_decompressor(coding_, read_dictionary(), long_window_log);
  const bool holds = checksum_ == Checksum::first;
  output_ = std::make_unique_for_overwrite<char[]>(holds ? max_held_bytes : piece_bytes);
  if (holds && lseek(file_->descriptor, 0, SEEK_CUR) < 0) copy_pipe_to_file();
}

// Goes on in a temporary file without a name, which can be read twice.
void MemberReader::copy_pipe_to_file() {
  std::error_code ignored;
  std::string name = std::filesystem::temp_directory_path(ignored) / "triax-XXXXXX";
  const Descriptor copy(mkstemp(name.data()));
  const auto check = [&](bool succeeded) {
    if (succeeded) return;
    throw Error("{}: cannot write: {}; name a file instead of a pipe, or set TMPDIR", name,
                std::strerror(errno));
  };
  check(copy >= 0);
  ReadableFile pipe = std::move(*file_);
  file_.emplace(name);
  unlink(name.c_str());
  char block[piece_bytes];
  for (std::string_view bytes = window_; !bytes.empty(); bytes = pipe.read(block)) {
    check(write_all(copy, bytes));
  }
  window_.clear();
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
  decoder_->restart();
  return true;
}

MemberPiece MemberReader::decode(size_t most_bytes) {
  MemberPiece piece{.member = member_};
  const char* name = coding_ == Coding::gzip ? "gzip" : "zstd";
  size_t size = 0;
  while (size < most_bytes && !is_last_piece(piece)) {
    std::string_view input = unread();
    const int64_t offered = std::ssize(input);
    const Decompressor::Step step = decoder_->run(input, {&output_[size], most_bytes - size});
    position_ += offered - std::ssize(input);
    size += step.written;
    piece.verified = step.ended;
    if (step.fault != nullptr) {
      piece.fault = fmt::format("the {} data is damaged ({})", name, step.fault);
    } else if (offered == 0 && step.written == 0 && !step.ended) {
      piece.fault = fmt::format("the {} data is cut off", name);
      piece.is_cut_off = true;
    }
  }
  piece.bytes = {output_.get(), size};
  return piece;
}

// The start of a member, or all of it, once its end is known. One that the file's end cuts off has
// no checksum to fail, and gives what it has.
MemberPiece MemberReader::decode_checked() {
  const bool can_fail = has_checksum(unread(5));
  MemberPiece piece = decode(max_held_bytes);
  const bool is_whole = is_last_piece(piece);
  if (!is_whole && !can_fail) return piece;
  while (!is_last_piece(piece)) piece = decode(piece_bytes);
  if (piece.is_cut_off && has_later_member()) piece.is_cut_off = false;
  if (!piece.verified && !piece.is_cut_off) {
    // After damage, the three bytes that start a gzip member also turn up by chance.
    piece.is_false_start = searching_ && coding_ == Coding::gzip && is_whole && piece.bytes.empty();
    piece.bytes = {};
  } else if (!is_whole) {
    seek(member_);
    decoder_->restart();
    return decode(piece_bytes);
  }
  return piece;
}

// Whether the decoder came to the file's end by running through another member.
bool MemberReader::has_later_member() const {
  const std::string_view after =
      std::string_view(window_).substr(std::max<int64_t>(member_ + 1 - window_start_, 0));
  const size_t last = after.rfind(member_magic(coding_));
  if (last == std::string_view::npos) return false;
  const Decoded decoded = decode_all(coding_, after.substr(last), piece_bytes);
  return decoded.ended || decoded.bytes.size() > piece_bytes;
}

// A member that was cut short takes the start of the next for its own data, so the search begins
// right after its first byte. A budget keeps the work linear when false members overlap.
void MemberReader::step_back() {
  const int64_t budget = 16 * stored_bytes_read() - bytes_repeated_;
  const int64_t target = std::max(member_ + 1, position_ - std::min(look_back_bytes, budget));
  bytes_repeated_ += std::max<int64_t>(position_ - target, 0);
  position_ = std::max(target, window_start_);
}

}  // namespace triax::corpus
