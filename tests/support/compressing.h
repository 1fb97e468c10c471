// Makes the compressed data for tests of readers.
#pragma once

#include <zlib.h>
#include <zstd.h>

#include <string>

#include "base/random.h"

namespace triax::testing {

inline std::string deflated(std::string bytes, int window_bits, int level = 6) {
  z_stream stream{};
  deflateInit2(&stream, level, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()) + 32, '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

inline std::string gzip_member(const std::string& bytes) { return deflated(bytes, MAX_WBITS + 16); }

inline std::string zstd_frame(const std::string& bytes, const std::string& dictionary = "") {
  ZSTD_CCtx* context = ZSTD_createCCtx();
  ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
  ZSTD_CCtx_loadDictionary(context, dictionary.data(), dictionary.size());
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  packed.resize(ZSTD_compress2(context, packed.data(), packed.size(), bytes.data(), bytes.size()));
  ZSTD_freeCCtx(context);
  return packed;
}

// Text that compresses to about half.
inline std::string random_letters(size_t size, uint64_t seed = 0) {
  std::string text(size, ' ');
  for (size_t i = 0; i < size; ++i) text[i] = "etaoin shrdlu\n<>"[random_bits(seed, i) % 16];
  return text;
}

}  // namespace triax::testing
