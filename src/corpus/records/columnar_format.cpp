// Parquet and Arrow, through the plug-in in arrow/.
#include <fstream>

#include "corpus/records/formats.h"

namespace triax::corpus {
namespace {

std::unique_ptr<RecordReader> open_columnar(const Path& file, const RecordOptions& options) {
  if (arrow_plugin().plugin != nullptr) return arrow_plugin().plugin->open(file, options);
  throw InputError("{}: cannot be read, since {}; see docs/install.md, or convert it to JSON Lines",
                   file.string(), arrow_plugin().fault);
}

}  // namespace

const RecordFormat columnar_format = {".parquet .arrow .feather", open_columnar};

const Loaded<ArrowPlugin>& arrow_plugin() {
  static const auto loaded = load_plugin<ArrowPlugin>("arrow", "Apache Arrow");
  return loaded;
}

bool is_columnar_file(const Path& file) {
  if (format_by_name(file) == &columnar_format) return true;
  std::error_code ignored;
  if (!is_regular_file(file, ignored)) return false;  // a pipe can be read only once
  std::string start(8, ' ');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  return start.starts_with("PAR1\x15") || start == std::string_view("ARROW1\0\0", 8);
}

}  // namespace triax::corpus
