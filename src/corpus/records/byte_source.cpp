#include "corpus/records/byte_source.h"

#define ZLIB_CONST
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <span>
#include <utility>

namespace triax::corpus {

class StreamDecoder {
 public:
  StreamDecoder() = default;
  StreamDecoder(const StreamDecoder&) = delete;
  StreamDecoder& operator=(const StreamDecoder&) = delete;
  virtual ~StreamDecoder() = default;

  // Takes bytes from the front of `input`, and gives the number written to `output`.
  virtual size_t run(std::string_view& input, std::span<char> output) = 0;

  const char* name = "";
  bool inside_member = false;   // the file may not end here
  const char* fault = nullptr;  // once it is set, nothing more can be read
};

namespace {

constexpr size_t source_block_bytes = size_t{1} << 16;

class GzipStreamDecoder : public StreamDecoder {
 public:
  GzipStreamDecoder() {
    name = "gzip";
    constexpr int gzip_header = 16;
    ensure(inflateInit2(&stream_, MAX_WBITS + gzip_header) == Z_OK, "zlib starts");
  }
  ~GzipStreamDecoder() override { inflateEnd(&stream_); }

  size_t run(std::string_view& input, std::span<char> output) override {
    if (!inside_member) {
      // Tape tools pad a file with zeros.
      input.remove_prefix(std::min(input.find_first_not_of('\0'), input.size()));
      if (input.empty()) return 0;
      inflateReset(&stream_);
    }
    stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_.avail_in = input.size();
    stream_.next_out = reinterpret_cast<Bytef*>(output.data());
    stream_.avail_out = output.size();
    const int status = inflate(&stream_, Z_NO_FLUSH);
    inside_member = status != Z_STREAM_END;
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      fault = stream_.msg != nullptr ? stream_.msg : zError(status);
    }
    input.remove_prefix(input.size() - stream_.avail_in);
    return output.size() - stream_.avail_out;
  }

 private:
  z_stream stream_{};
};

class ZstdStreamDecoder : public StreamDecoder {
 public:
  ZstdStreamDecoder() : context_(ZSTD_createDCtx()) {
    name = "zstd";
    ensure(context_ != nullptr, "zstd starts");
    // Large dumps are often made with --long=31.
    ZSTD_DCtx_setParameter(context_, ZSTD_d_windowLogMax, 31);
  }
  ~ZstdStreamDecoder() override { ZSTD_freeDCtx(context_); }

  size_t run(std::string_view& input, std::span<char> output) override {
    if (input.empty() && !inside_member) return 0;
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{output.data(), output.size(), 0};
    const size_t status = ZSTD_decompressStream(context_, &to, &from);
    inside_member = status != 0;
    if (ZSTD_isError(status) != 0) fault = ZSTD_getErrorName(status);
    input.remove_prefix(from.pos);
    return to.pos;
  }

 private:
  ZSTD_DCtx* context_;
};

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
    if (decompressor_->fault != nullptr) {
      throw DamageError("the {} data is damaged ({}); fetch the file again", decompressor_->name,
                        decompressor_->fault);
    }
    const bool at_end = stored_.empty();
    if (const size_t size = decompressor_->run(stored_, output)) return {output.data(), size};
    if (at_end && decompressor_->inside_member) {
      throw DamageError("the {} data is cut off; fetch the file again", decompressor_->name);
    }
    if (at_end) return {};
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
  if (stored_bytes_read_ == 0) choose_decompressor();
  stored_bytes_read_ += std::ssize(stored_);
}

void ByteSource::choose_decompressor() {
  if (stored_.starts_with("\x1f\x8b")) decompressor_ = std::make_unique<GzipStreamDecoder>();
  if (starts_as_zstd(stored_)) decompressor_ = std::make_unique<ZstdStreamDecoder>();
}

}  // namespace triax::corpus
