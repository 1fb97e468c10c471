#include "corpus/records/decompressor.h"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <zlib.h>
#include <zstd.h>

#include <utility>

#include "base/error.h"

namespace triax::corpus {
namespace {

class DeflateDecompressor : public Decompressor {
 public:
  explicit DeflateDecompressor(int window_bits) {
    ensure(inflateInit2(&stream_, window_bits) == Z_OK, "zlib starts");
  }
  ~DeflateDecompressor() override { inflateEnd(&stream_); }

  Step run(std::string_view& input, std::span<char> output) override {
    stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_.avail_in = input.size();
    stream_.next_out = reinterpret_cast<Bytef*>(output.data());
    stream_.avail_out = output.size();
    const int status = inflate(&stream_, Z_NO_FLUSH);
    input.remove_prefix(input.size() - stream_.avail_in);
    Step step{.written = output.size() - stream_.avail_out, .ended = status == Z_STREAM_END};
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      step.fault = stream_.msg != nullptr ? stream_.msg : zError(status);
    }
    return step;
  }

  void restart() override { inflateReset(&stream_); }

 private:
  z_stream stream_{};
};

class BrotliDecompressor : public Decompressor {
 public:
  ~BrotliDecompressor() override { BrotliDecoderDestroyInstance(state_); }

  Step run(std::string_view& input, std::span<char> output) override {
    if (state_ == nullptr) state_ = BrotliDecoderCreateInstance(nullptr, nullptr, nullptr);
    ensure(state_ != nullptr, "brotli starts");
    const auto* from = reinterpret_cast<const uint8_t*>(input.data());
    auto* to = reinterpret_cast<uint8_t*>(output.data());
    size_t unread = input.size();
    size_t room = output.size();
    const auto status = BrotliDecoderDecompressStream(state_, &unread, &from, &room, &to, nullptr);
    input.remove_prefix(input.size() - unread);
    return {.written = output.size() - room,
            .ended = status == BROTLI_DECODER_RESULT_SUCCESS,
            .fault = status == BROTLI_DECODER_RESULT_ERROR ? "invalid stream" : nullptr};
  }

  void restart() override { BrotliDecoderDestroyInstance(std::exchange(state_, nullptr)); }

 private:
  BrotliDecoderState* state_ = nullptr;
};

class ZstdDecompressor : public Decompressor {
 public:
  ZstdDecompressor(std::string_view dictionary, int window_log) : context_(ZSTD_createDCtx()) {
    ensure(context_ != nullptr, "zstd starts");
    ZSTD_DCtx_setParameter(context_, ZSTD_d_windowLogMax, window_log);
    // A damaged dictionary shows as a fault in each frame that needs it.
    ZSTD_DCtx_loadDictionary(context_, dictionary.data(), dictionary.size());
  }
  ~ZstdDecompressor() override { ZSTD_freeDCtx(context_); }

  Step run(std::string_view& input, std::span<char> output) override {
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{output.data(), output.size(), 0};
    const size_t status = ZSTD_decompressStream(context_, &to, &from);
    input.remove_prefix(from.pos);
    return {.written = to.pos,
            .ended = status == 0,
            .fault = ZSTD_isError(status) != 0 ? ZSTD_getErrorName(status) : nullptr};
  }

  void restart() override { ZSTD_DCtx_reset(context_, ZSTD_reset_session_only); }

 private:
  ZSTD_DCtx* context_;
};

}  // namespace

std::unique_ptr<Decompressor> make_decompressor(Coding coding, std::string_view dictionary,
                                                int window_log) {
  if (coding == Coding::zstd) return std::make_unique<ZstdDecompressor>(dictionary, window_log);
  if (coding == Coding::brotli) return std::make_unique<BrotliDecompressor>();
  // zlib takes the kind of wrapper as part of the window's size.
  if (coding == Coding::gzip) return std::make_unique<DeflateDecompressor>(MAX_WBITS + 16);
  return std::make_unique<DeflateDecompressor>(coding == Coding::zlib ? MAX_WBITS : -MAX_WBITS);
}

Decoded decode_all(Coding coding, std::string_view input, size_t limit) {
  const std::unique_ptr<Decompressor> decoder = make_decompressor(coding);
  const std::string_view magic = member_magic(coding);
  Decoded result;
  char block[1 << 15];
  while (result.bytes.size() <= limit) {
    const Decompressor::Step step = decoder->run(input, block);
    result.bytes.append(block, step.written);
    result.fault = step.fault;
    if (step.ended && !magic.empty() && input.starts_with(magic)) {
      decoder->restart();
    } else if (step.ended || step.fault != nullptr || (input.empty() && step.written == 0)) {
      result.ended = step.ended;
      break;
    }
  }
  result.unread = input.size();
  return result;
}

}  // namespace triax::corpus
