#include "corpus/curate/corpus_file.h"

#include <zstd.h>

#include "base/error.h"
#include "base/json_string.h"

namespace triax::corpus::curate {

void append_json_line(std::string_view id, std::string_view text, std::string_view fields,
                      std::string& lines) {
  lines.append(R"({"id":)").append(id).append(R"(,"text":)");
  append_json_string(text, lines);
  lines.append(fields).append("}\n");
}

CorpusFile::CorpusFile(const Path& path, bool compress)
    : file_(Path(path) += compress ? ".zst" : "") {
  if (!compress) return;
  compressor_.reset(ZSTD_createCCtx(), ZSTD_freeCCtx);
  ensure(compressor_ != nullptr, "zstd starts");
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_checksumFlag, 1);
}

void CorpusFile::write(std::string_view lines) {
  is_empty_ = is_empty_ && lines.empty();
  if (compressor_) {
    compress(lines, /*is_end=*/false);
  } else {
    file_.write(lines);
  }
}

// The file is one frame, since some readers stop after the first.
void CorpusFile::compress(std::string_view bytes, bool is_end) {
  std::string block(ZSTD_CStreamOutSize(), '\0');
  ZSTD_inBuffer from{bytes.data(), bytes.size(), 0};
  size_t left = 0;
  do {
    ZSTD_outBuffer to{block.data(), block.size(), 0};
    left =
        ZSTD_compressStream2(compressor_.get(), &to, &from, is_end ? ZSTD_e_end : ZSTD_e_continue);
    if (ZSTD_isError(left) != 0) throw Error("cannot compress: {}", ZSTD_getErrorName(left));
    file_.write({block.data(), to.pos});
  } while (is_end ? left > 0 : from.pos < from.size);
}

void CorpusFile::commit_unless_empty() {
  if (is_empty_) return;
  if (compressor_) compress({}, /*is_end=*/true);
  file_.commit();
}

}  // namespace triax::corpus::curate
