// Fuzzes the parser of safetensors headers.
#include "fuzzing.h"
#include "model/checkpoint/safetensors.h"

namespace triax {
namespace {

using namespace model;

void read_safetensors(std::string_view bytes) {
  const int64_t size = std::ssize(bytes);
  const Range data{safetensors_header_bytes(bytes, size), size};
  int64_t filled = 0;
  for (const auto& [name, tensor] : parse_safetensors_header(bytes, size)) {
    ensure(intersect(tensor.bytes, data) == tensor.bytes, "a tensor lies within the file's data");
    filled += tensor.bytes.size();
  }
  ensure(filled == data.size(), "tensors fill the file");
}

}  // namespace
}  // namespace triax

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return triax::fuzzing::run(triax::read_safetensors, data, size);
}
