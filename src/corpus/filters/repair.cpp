#include "corpus/filters/repair.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "base/text_tools.h"
#include "base/unicode.h"
#include "corpus/web/ascii.h"

namespace triax::corpus {
namespace {

// Real text is garbled or escaped three times at most; the limit keeps the work linear.
constexpr int max_repair_rounds = 8;

// Replaces parts of a text, from left to right, and copies nothing until the first.
class TextEditor {
 public:
  explicit TextEditor(std::string& text) : text_(text) {}

  void replace(size_t at, size_t size, std::string_view replacement) {
    result_.append(text_, copied_, at - copied_) += replacement;
    copied_ = at + size;
  }

  // True if anything was replaced.
  bool finish() {
    if (copied_ == 0) return false;
    text_ = std::move(result_.append(text_, copied_));
    return true;
  }

 private:
  std::string& text_;
  std::string result_;
  size_t copied_ = 0;
};

// The length of the escape that starts `text`: with a control sequence ("\e[1;31m"), or alone.
size_t terminal_escape_bytes(std::string_view text) {
  if (!text.starts_with("\x1b[")) return 1;
  const size_t end = text.find_first_not_of("0123456789;:?", 2);
  return end != std::string_view::npos && is_ascii_letter(text[end]) ? end + 1 : 1;
}

bool is_debris(int32_t code) {
  return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x206a && code <= 0x206f) ||
         code == 0xfeff || (code >= 0xfff9 && code <= 0xfffc);
}

// The bytes that start a character which may have to go.
constexpr std::array<bool, 256> starts_debris = [] {
  std::array<bool, 256> table{};
  for (int byte = 0; byte < ' '; ++byte) table[byte] = byte != '\t' && byte != '\n' && byte != '\f';
  for (const int byte : {0x7f, 0xc2, 0xe2, 0xef}) table[byte] = true;
  return table;
}();

bool clean_characters(std::string& text) {
  constexpr std::string_view ligatures[] = {"ff", "fi", "fl", "ffi", "ffl", "st", "st"};
  const auto is_suspect = [](unsigned char byte) { return starts_debris[byte]; };
  TextEditor editor(text);
  for (std::string_view rest = text;;) {
    rest.remove_prefix(std::find_if(rest.begin(), rest.end(), is_suspect) - rest.begin());
    if (rest.empty()) return editor.finish();
    const size_t at = text.size() - rest.size();
    const auto [code, bytes] = first_character(rest);
    const size_t size = code == 0x1b ? terminal_escape_bytes(rest) : bytes;
    if (code == '\r' || code == '\v' || code == 0x2028 || code == 0x2029) {
      editor.replace(at, size, rest.starts_with("\r\n") ? "" : "\n");
    } else if (code >= 0xfb00 && code <= 0xfb06) {
      editor.replace(at, size, ligatures[code - 0xfb00]);
    } else if (code >= 0x80 && code < 0xa0 && windows_1252_character(code) != code) {
      std::string character;
      append_character(windows_1252_character(code), character);
      editor.replace(at, size, character);
    } else if (is_debris(code)) {
      editor.replace(at, size, "");
    }
    rest.remove_prefix(size);
  }
}

bool compose_characters(std::string& text) {
  std::string storage;
  const std::string_view composed = to_nfc(text, storage);
  if (composed.data() == text.data() || composed == text) return false;
  text = std::move(storage);
  return true;
}

// Repeats `step` while it changes the text. True if it ever did.
bool repeat_repair(bool (*step)(std::string&), std::string& text) {
  int rounds = 0;
  while (rounds < max_repair_rounds && step(text)) ++rounds;
  return rounds > 0;
}

// The other code pages go first, since some of their mojibake looks in part like Windows-1252's.
bool undo_any_mojibake(std::string& text) {
  return undo_other_code_pages(text) || undo_mojibake(text);
}

// Mojibake goes before the controls, which are among its bytes.
bool repair_once(std::string& text) {
  bool changed = unescape_entities(text);
  changed |= repeat_repair(undo_any_mojibake, text);
  changed |= clean_characters(text);
  return compose_characters(text) || changed;
}

}  // namespace

// One repair can uncover another, as "&amp;eacute;" does.
bool repair_text(std::string& utf8_text) { return repeat_repair(repair_once, utf8_text); }

}  // namespace triax::corpus
