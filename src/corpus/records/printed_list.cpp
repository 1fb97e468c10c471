// Python's and NumPy's way to print lists, dictionaries and strings.
#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text_tools.h"
#include "corpus/records/value.h"

namespace triax::corpus {
namespace {

// Each function takes its part off the front of the text, or gives nothing.
class PrintedValueParser {
 public:
  explicit PrintedValueParser(std::string_view text) : rest_(text) {}

  bool ended() const { return rest_.empty(); }

  std::optional<Value> value(int depth) {
    constexpr int deepest = 64;
    skip(" \n");
    if (ended() || depth > deepest) return std::nullopt;
    if (take("[")) return items(Value::Kind::list, "]", depth);
    if (take("{")) return items(Value::Kind::table, "}", depth);
    if (rest_[0] == '\'' || rest_[0] == '"') return quoted();
    if (take("array(")) {
      std::optional<Value> list = value(depth + 1);
      take_until(")");
      return take(")") ? list : std::nullopt;
    }
    const std::string_view word = take_until(" \n,:]}");
    const bool number = word.find_first_not_of("0123456789+-.e") == std::string_view::npos;
    if (word == "None" || word == "nan") return Value();
    if (word == "inf" || word == "-inf") return Value::of(std::string(word));
    if (word.empty() || (!number && word != "True" && word != "False")) return std::nullopt;
    return Value::of(std::string(word));
  }

 private:
  bool take(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  std::string_view take_until(std::string_view ends) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_of(ends));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip(std::string_view bytes) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(bytes), rest_.size()));
  }

  // NumPy prints no commas.
  std::optional<Value> items(Value::Kind kind, std::string_view closing, int depth) {
    Value all{.kind = kind};
    for (skip(" \n"); !take(closing); skip(" \n,")) {
      std::optional<Value> item = value(depth + 1);
      if (item && kind == Value::Kind::table) {
        all.keys.push_back(item->text);
        item = take(":") ? value(depth + 1) : std::nullopt;
      }
      if (!item) return std::nullopt;
      all.items.push_back(std::move(*item));
    }
    return all;
  }

  std::optional<Value> quoted() {
    const std::string quote(1, rest_[0]);
    const std::string ends = quote + '\\';
    take(quote);
    std::string text;
    for (text += take_until(ends); !take(quote); text += take_until(ends)) {
      if (!take("\\") || ended() || !take_escape(text)) return std::nullopt;
    }
    return Value::of(std::move(text));
  }

  bool take_escape(std::string& text) {
    const char letter = rest_[0];
    rest_.remove_prefix(1);
    if (const size_t at = std::string_view("nrt\\'\"").find(letter); at != std::string::npos) {
      text += "\n\r\t\\'\""[at];
      return true;
    }
    const size_t width = std::string_view("xuU").find(letter);
    if (width == std::string::npos || rest_.size() < size_t{2} << width) return false;
    const std::string digits(rest_.substr(0, size_t{2} << width));
    const char* end = digits.data() + digits.size();
    int32_t code = 0;
    if (std::from_chars(digits.data(), end, code, 16).ptr != end) return false;
    append_character(code, text);
    rest_.remove_prefix(digits.size());
    return true;
  }

  std::string_view rest_;
};

}  // namespace

std::optional<Value> parse_printed_list(std::string_view text) {
  text = strip(text);
  if (!text.starts_with('[')) return std::nullopt;
  try {
    return parse_json_value(text);
  } catch (const InputError&) {
    PrintedValueParser parser(text);
    const std::optional<Value> list = parser.value(0);
    return parser.ended() ? list : std::nullopt;
  }
}

Value parse_printed_object(std::string_view text) {
  try {
    return parse_json_value(text);
  } catch (const InputError&) {
    PrintedValueParser parser(strip(text));
    const std::optional<Value> object = parser.value(0);
    if (!object || !parser.ended()) throw;
    return *object;
  }
}

}  // namespace triax::corpus
