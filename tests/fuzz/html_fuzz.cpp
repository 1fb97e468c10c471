// A web page's main text, and what the filters find in it.
#include <cstdlib>

#include "base/unicode.h"
#include "corpus/filters/addresses.h"
#include "corpus/filters/segmentation.h"
#include "corpus/web/main_text.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace triax::corpus;
  const std::string text = main_text({reinterpret_cast<const char*>(data), size});
  if (triax::find_invalid_utf8(text)) std::abort();
  for (const Segments& found :
       {split_sentences(text), find_email_addresses(text), find_ip_addresses(text, false)}) {
    for (const std::string_view part : found) {
      if (part.empty() || triax::find_invalid_utf8(part)) std::abort();
    }
  }
  return 0;
}
