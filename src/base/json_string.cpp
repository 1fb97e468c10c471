#include "base/json_string.h"

#include <fmt/core.h>

namespace triax {

std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (const char letter : text) {
    if (static_cast<uint8_t>(letter) < 0x20) {
      json += fmt::format("\\u{:04x}", static_cast<int>(letter));
      continue;
    }
    if (letter == '"' || letter == '\\') json += '\\';
    json += letter;
  }
  return json + '"';
}

}  // namespace triax
