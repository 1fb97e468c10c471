// One JSON Lines file of the output.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "corpus/curate/work_file.h"

struct ZSTD_CCtx_s;

namespace triax::corpus::curate {

// `id` and `fields` are as in a Document.
void append_json_line(std::string_view id, std::string_view text, std::string_view fields,
                      std::string& lines);

class CorpusFile {
 public:
  // It adds ".zst" to the name if it compresses.
  CorpusFile(const Path& path, bool compress);

  void write(std::string_view lines);
  void commit_unless_empty();

 private:
  void compress(std::string_view bytes, bool is_end);

  FileWriter file_;
  bool is_empty_ = true;
  std::shared_ptr<ZSTD_CCtx_s> compressor_;
};

}  // namespace triax::corpus::curate
