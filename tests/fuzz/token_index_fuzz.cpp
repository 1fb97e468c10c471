// Fuzzes the parser of a token file's .idx.
#include "corpus/tokens/token_index.h"
#include "fuzzing.h"

namespace triax {
namespace {

using namespace corpus;

// Entries are checked as they are used, so documents are read before the check of them all.
void read_token_index(std::string_view bytes) {
  const TokenIndex index(bytes, "input");
  for (int64_t document = 0; document < index.documents(); ++document) {
    const Range places = index.document(document);
    ensure(0 <= places.begin && places.begin <= places.end && places.end <= index.tokens(),
           "a document lies within the tokens");
  }
  index.check_sequences({0, index.sequences()});
  index.check_documents({0, index.documents()});
}

}  // namespace
}  // namespace triax

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return triax::fuzzing::run(triax::read_token_index, data, size);
}
