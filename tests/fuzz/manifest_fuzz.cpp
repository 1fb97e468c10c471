// Fuzzes the parser of a checkpoint's manifest. The input's first line is replaced by a matching
// checksum, which no mutation would find.
#include <string>

#include "base/hash.h"
#include "fuzzing.h"
#include "model/checkpoint/manifest.h"

namespace triax {
namespace {

using namespace model;

void read_manifest(std::string_view bytes) {
  const std::string rest(bytes.substr(bytes.find('\n') + 1));
  const Manifest manifest =
      parse_manifest("{\"checksum\": \"" + hash_text(rest) + "\",\n" + rest, "input");
  if (!find_flaw(manifest).empty()) return;

  std::map<std::string, int64_t> elements;
  for (const SavedFile& file : manifest.files) {
    for (const auto& [matrix, region] : file.slices) {
      elements[matrix] += region.rows.size() * region.cols.size();
    }
  }
  for (const auto& [name, shape] : manifest.matrices) {
    ensure(elements[name] == shape.rows * shape.cols, "pieces add up to their matrix");
  }
  const std::string text = format_manifest(manifest);
  ensure(format_manifest(parse_manifest(text, "output")) == text, "a manifest reads as written");
}

}  // namespace
}  // namespace triax

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return triax::fuzzing::run(triax::read_manifest, data, size);
}
