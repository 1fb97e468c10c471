#include "base/terminal.h"

#include <fmt/core.h>

#include "base/descriptors.h"
#include "base/unicode.h"

namespace triax {
namespace {

std::string escape_valid_text(const std::string& text) {
  std::string shown;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte == 0xc2 && static_cast<unsigned char>(text[i + 1]) < 0xa0) {
      shown += fmt::format("\\u{:04x}", static_cast<unsigned char>(text[++i]));
    } else if ((byte < 0x20 && byte != '\n' && byte != '\t') || byte == 0x7f) {
      shown += fmt::format("\\x{:02x}", byte);
    } else {
      shown += text[i];
    }
  }
  return shown;
}

// mpirun gives its ranks a pseudo-terminal and a pipe, wherever its own output goes.
bool parent_writes_to_terminal(int descriptor) {
  std::error_code ignored;
  const std::string device =
      std::filesystem::read_symlink(fmt::format("/proc/{}/fd/{}", getppid(), descriptor), ignored);
  return device.starts_with("/dev/pts/") || device.starts_with("/dev/tty");
}

struct EscapingStream {
  static ssize_t write(void* cookie, const char* bytes, size_t count) {
    auto& self = *static_cast<EscapingStream*>(cookie);
    const std::string shown = escape_valid_text(self.decoder.push({bytes, count}));
    return write_all(self.descriptor, shown) ? static_cast<ssize_t>(count) : 0;
  }

  int descriptor;
  Utf8Stream decoder;  // a character may be split between two writes
};

}  // namespace

std::string escape_controls(std::string_view bytes) {
  Utf8Stream decoder;
  std::string text = decoder.push(bytes);
  text += decoder.finish();
  return escape_valid_text(text);
}

void escape_on_terminal(std::FILE*& stream, int descriptor, bool forwarded) {
  if (forwarded ? !parent_writes_to_terminal(descriptor) : isatty(descriptor) == 0) return;
  // It is never freed, since streams are flushed after static objects are destroyed.
  auto* state = new EscapingStream{descriptor, {}};
  std::FILE* escaping = fopencookie(state, "w", {.write = EscapingStream::write});
  if (escaping == nullptr) throw std::bad_alloc();
  std::setvbuf(escaping, nullptr, descriptor == STDERR_FILENO ? _IONBF : _IOLBF, BUFSIZ);
  stream = escaping;
}

}  // namespace triax
