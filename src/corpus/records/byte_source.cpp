#include "corpus/records/byte_source.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <span>
#include <utility>

namespace triax::corpus {

namespace {

constexpr size_t source_block_bytes = size_t{1} << 16;
constexpr int long_window_log = 31;  // large dumps are often made with zstd --long=31

bool starts_as_zstd(std::string_view bytes) {
  const bool skippable_frame =
      bytes.size() >= 4 && (bytes[0] & 0xf0) == 0x50 && bytes.substr(1, 3) == "\x2a\x4d\x18";
  return skippable_frame || bytes.starts_with("\x28\xb5\x2f\xfd");
}

}  // namespace

ByteSource::ByteSource(Path path)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)),
      buffers_(std::make_unique_for_overwrite<char[]>(2 * source_block_bytes)) {
  if (descriptor_ < 0) {
    throw InputError("{}: cannot open: {}", path_.string(), std::strerror(errno));
  }
}

ByteSource::~ByteSource() { close(descriptor_); }

std::string_view ByteSource::next_block() {
  const std::span<char> output(&buffers_[source_block_bytes], source_block_bytes);
  while (true) {
    if (stored_.empty()) read_stored_block();
    if (!decompressor_) return std::exchange(stored_, {});
    const char* name = coding_ == Coding::gzip ? "gzip" : "zstd";
    if (fault_ != nullptr) {
      throw DamageError("the {} data is damaged ({}); fetch the file again", name, fault_);
    }
    const bool at_end = stored_.empty();
    if (!inside_member_) {
      if (at_end) return {};
      if (coding_ == Coding::gzip) {  // tape tools pad a file with zeros
        stored_.remove_prefix(std::min(stored_.find_first_not_of('\0'), stored_.size()));
      }
      if (stored_.empty()) continue;
      decompressor_->restart();
    }
    const Decompressor::Step step = decompressor_->run(stored_, output);
    inside_member_ = !step.ended;
    fault_ = step.fault;
    if (step.written > 0) return {output.data(), step.written};
    if (at_end && inside_member_)
      throw DamageError("the {} data is cut off; fetch the file again", name);
  }
}

// Whole blocks, also from a pipe, so that what follows never depends on timing.
void ByteSource::read_stored_block() {
  size_t size = 0;
  while (size < source_block_bytes) {
    const ssize_t count = read(descriptor_, &buffers_[size], source_block_bytes - size);
    if (count == 0) break;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw InputError("{}: cannot read: {}", path_.string(), std::strerror(errno));
    size += count;
  }
  stored_ = {buffers_.get(), size};
  if (stored_bytes_read_ == 0 && (stored_.starts_with("\x1f\x8b") || starts_as_zstd(stored_))) {
    coding_ = starts_as_zstd(stored_) ? Coding::zstd : Coding::gzip;
    decompressor_ = make_decompressor(coding_, {}, long_window_log);
  }
  stored_bytes_read_ += std::ssize(stored_);
}

}  // namespace triax::corpus
