// Values as Python's str(), repr() and json.dumps() write them.
#include <unicode/uchar.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "model/jinja/value.h"

namespace triax::model::jinja {
namespace {

using Kind = Value::Kind;

Text printed_number(const Value& number) {
  if (number.is(Kind::integer)) return to_text(std::to_string(number.integer()));
  const std::string digits = fmt::format("{}", number.real());
  return to_text(digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits);
}

std::string json_escape(uint32_t code, bool ensure_ascii) {
  constexpr std::u32string_view named = U"\"\\\n\r\t\b\f";
  if (const size_t at = named.find(code); at != std::u32string_view::npos) {
    return {'\\', "\"\\nrtbf"[at]};
  }
  if (code >= ' ' && (code < 0x7f || !ensure_ascii)) return {};
  if (code <= 0xffff) return fmt::format("\\u{:04x}", code);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
}

std::string python_escape(uint32_t code, char32_t quote) {
  if (code == quote || code == '\\') return {'\\', static_cast<char>(code)};
  if (const size_t at = std::u32string_view(U"\n\r\t").find(code); at < 3) return {'\\', "nrt"[at]};
  const uint32_t category = U_GET_GC_MASK(static_cast<UChar32>(code));
  if (code == ' ' || (category & (U_GC_C_MASK | U_GC_Z_MASK)) == 0) return {};
  if (code <= 0xff) return fmt::format("\\x{:02x}", code);
  return code <= 0xffff ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

// Writes JSON, or without a style Python's repr().
class Printer {
 public:
  explicit Printer(const JsonStyle* json) : json_(json), style_(json ? *json : JsonStyle()) {}

  Text print(const Value& value) && {
    write(value, 0);
    return std::move(out_);
  }

 private:
  void write(const Value& value, int depth) {
    if (value.is(Kind::string)) return write_string(value.text());
    if (value.is(Kind::dict)) return write_dict(value.entries(), depth);
    if (value.is(Kind::list) || value.is(Kind::tuple)) return write_list(value, depth);
    if (value.is(Kind::none)) return append(out_, json_ ? U"null" : U"None");
    if (value.is(Kind::boolean)) {
      return append(out_, value.truth() ? (json_ ? U"true" : U"True")
                          : json_       ? U"false"
                                        : U"False");
    }
    if (!value.is_number() || (json_ && !std::isfinite(value.real()))) {
      throw InputError("it prints {}, which has no text", value.type_name());
    }
    append(out_, printed_number(value));
  }

  void write_string(TextView text) {
    const bool prefers_double = text.find('\'') < text.size() && text.find('"') == TextView::npos;
    const char32_t quote = json_ || prefers_double ? '"' : '\'';
    Text quoted(1, quote);
    for (const char32_t letter : text) {
      const std::string escape = json_ ? json_escape(code_of(letter), style_.ensure_ascii)
                                       : python_escape(code_of(letter), quote);
      if (escape.empty()) quoted += letter;
      for (const char code : escape) quoted += recoded(letter, code);
    }
    append(out_, quoted += quote);
  }

  void write_list(const Value& list, int depth) {
    const bool is_tuple = !json_ && list.is(Kind::tuple);
    append(out_, is_tuple ? U"(" : U"[");
    for (const Value& item : list.items()) {
      start_item(&item == list.items().data(), depth);
      write(item, depth + 1);
    }
    if (list.truth()) break_line(depth);
    append(out_, !is_tuple ? U"]" : list.length() == 1 ? U",)" : U")");
  }

  void write_dict(Dict entries, int depth) {
    if (style_.sort_keys) std::ranges::stable_sort(entries, std::less(), &Dict::value_type::first);
    append(out_, U"{");
    for (const auto& [key, value] : entries) {
      start_item(&key == &entries.front().first, depth);
      write(json_ && !key.is(Kind::string) ? to_json_text(key) : key, depth + 1);
      append(out_, style_.key_separator);
      write(value, depth + 1);
    }
    if (!entries.empty()) break_line(depth);
    append(out_, U"}");
  }

  void start_item(bool is_first, int depth) {
    if (!is_first) append(out_, style_.item_separator);
    break_line(depth + 1);
  }

  void break_line(int depth) {
    if (!style_.indent) return;
    append(out_, U"\n");
    for (int level = 0; level < depth; ++level) append(out_, *style_.indent);
  }

  bool json_;
  JsonStyle style_;
  Text out_;
};

}  // namespace

Text printed(const Value& value) {
  if (value.is(Kind::undefined)) return {};
  if (!value.is(Kind::string)) return Printer(nullptr).print(value);
  StepLimit::spend(value.length());
  return value.text();
}

Text to_json_text(const Value& value, const JsonStyle& style) {
  return Printer(&style).print(value);
}

}  // namespace triax::model::jinja
