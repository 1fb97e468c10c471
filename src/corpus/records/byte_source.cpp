#include "corpus/records/byte_source.h"

#include <unistd.h>

#include <algorithm>
#include <span>
#include <utility>

namespace triax::corpus {

namespace {

constexpr size_t source_block_bytes = size_t{1} << 16;
constexpr int long_window_log = 31;  // large dumps are often made with zstd --long=31

}  // namespace

ByteSource::ByteSource(Path path)
    : file_(std::move(path)),
      buffers_(std::make_unique_for_overwrite<char[]>(2 * source_block_bytes)) {}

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

void ByteSource::read_stored_block() {
  stored_ = file_.read({buffers_.get(), source_block_bytes});
  const bool is_zstd =
      is_skippable_frame(stored_) || stored_.starts_with(member_magic(Coding::zstd));
  if (stored_bytes_read_ == 0 && (is_zstd || stored_.starts_with("\x1f\x8b"))) {
    coding_ = is_zstd ? Coding::zstd : Coding::gzip;
    decompressor_ = make_decompressor(coding_, {}, long_window_log);
  }
  stored_bytes_read_ += std::ssize(stored_);
}

}  // namespace triax::corpus
