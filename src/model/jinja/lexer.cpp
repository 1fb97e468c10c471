#include "model/jinja/lexer.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "base/text_tools.h"
#include "base/unicode.h"

namespace triax::model::jinja {
namespace {

class Lexer {
 public:
  Lexer(std::string_view source, const std::string& name) : rest_(source), name_(name) {}

  std::vector<Token> split() && {
    while (read_text()) {
      const std::string opening(take(2));
      if (rest_.starts_with('-') || rest_.starts_with('+')) take(1);
      if (opening == "{#") {
        skip_comment();
      } else {
        add(Token::Kind::symbol, opening);
        read_tag(opening == "{{" ? "}}" : "%}");
      }
    }
    add(Token::Kind::end);
    return std::move(tokens_);
  }

 private:
  [[noreturn]] void refuse(std::string_view cause) const {
    throw InputError("{}:{}: {}", name_, line_, cause);
  }

  void add(Token::Kind kind, std::string_view word = {}, Value value = {}) {
    tokens_.push_back({kind, line_, std::string(word), std::move(value)});
  }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    if (!taken.empty()) starts_line_ = taken.back() == '\n';
    return taken;
  }

  void skip_spaces() {
    while (!rest_.empty() && strip(rest_.substr(0, first_character(rest_).bytes)).empty()) {
      take(first_character(rest_).bytes);
    }
  }

  // Up to the next tag. False if there is none.
  bool read_text() {
    size_t end = rest_.find('{');
    const auto opens_tag = [&] { return rest_.substr(end + 1, 1).find_first_of("{%#") == 0; };
    while (end != std::string_view::npos && !opens_tag()) end = rest_.find('{', end + 1);
    const bool started_line = starts_line_;
    std::string_view text = take(end);
    const std::string_view sign = rest_.substr(std::min<size_t>(2, rest_.size()), 1);
    if (sign == "-") {
      text = strip_end(text);
    } else if (!rest_.empty() && sign != "+" && rest_[1] != '{') {
      const size_t line = text.rfind('\n') + 1;
      if ((line > 0 || started_line) && strip(text.substr(line)).empty())
        text = text.substr(0, line);
    }
    if (!text.empty()) add(Token::Kind::text, {}, to_text(text));
    return !rest_.empty();
  }

  bool close_tag(std::string_view closing) {
    const bool has_sign = rest_.starts_with('-') || (rest_.starts_with('+') && closing != "}}");
    if (!rest_.substr(has_sign ? 1 : 0).starts_with(closing)) return false;
    const char first = take(has_sign ? 3 : 2)[0];
    if (first == '-') skip_spaces();
    if (!has_sign && closing != "}}" && rest_.starts_with('\n')) take(1);
    return true;
  }

  void skip_comment() {
    while (!close_tag("#}")) {
      if (take(1).empty()) refuse("a comment is not closed");
    }
  }

  void read_tag(std::string_view closing) {
    int open_brackets = 0;
    for (skip_spaces(); open_brackets > 0 || !close_tag(closing); skip_spaces()) {
      if (rest_.empty()) refuse(fmt::format("a tag lacks its {}", closing));
      open_brackets += static_cast<int>(std::ranges::count("([{", rest_[0]) -
                                        std::ranges::count(")]}", rest_[0]));
      read_word();
    }
    add(Token::Kind::symbol, closing);
  }

  void read_word() {
    const auto is_in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    if (rest_[0] == '"' || rest_[0] == '\'') return read_string();
    if (rest_[0] >= '0' && rest_[0] <= '9') return read_number();
    if (is_in_name(rest_[0])) {
      const auto end = std::ranges::find_if_not(rest_, is_in_name);
      return add(Token::Kind::name, take(end - rest_.begin()));
    }
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (rest_.starts_with(pair)) return add(Token::Kind::symbol, take(2));
    }
    add(Token::Kind::symbol, take(first_character(rest_).bytes));
  }

  void read_number() {
    int64_t integer = 0;
    double real = 0;
    const auto whole = std::from_chars(rest_.begin(), rest_.end(), integer);
    const auto any = std::from_chars(rest_.begin(), rest_.end(), real);
    // In `a.0.b`, the dots select.
    const bool is_real = any.ptr > whole.ptr && any.ptr[-1] != '.' && tokens_.back().word != ".";
    if ((is_real ? any : whole).ec != std::errc()) refuse("a number is too large");
    take((is_real ? any : whole).ptr - rest_.data());
    add(Token::Kind::literal, {}, is_real ? Value(real) : Value(integer));
  }

  void read_string() {
    const std::string_view quote = take(1);
    std::string bytes;
    for (std::string_view next = take(1); next != quote; next = take(1)) {
      if (next.empty()) refuse("a string is not closed");
      next == "\\" ? read_escape(bytes) : void(bytes += next);
    }
    add(Token::Kind::literal, {}, to_text(bytes));
  }

  void read_escape(std::string& bytes) {
    const auto place_in = [&](std::string_view letters) {
      return rest_.empty() ? std::string_view::npos : letters.find(rest_[0]);
    };
    if (const size_t named = place_in("\\'\"abfnrtv\n"); named != std::string_view::npos) {
      if (take(1) != "\n") bytes += "\\'\"\a\b\f\n\r\t\v"[named];
      return;
    }
    const size_t width = place_in("xuU");
    const bool is_octal = place_in("01234567") != std::string_view::npos;
    if (place_in("N") == 0) refuse("the escape \\N is not supported");
    if (!is_octal && width == std::string_view::npos) {
      bytes += '\\';
      return;
    }
    if (!is_octal) take(1);
    const std::string_view digits = rest_.substr(0, is_octal ? 3 : size_t{2} << width);
    int32_t code = 0;
    const char* end = std::from_chars(digits.begin(), digits.end(), code, is_octal ? 8 : 16).ptr;
    if (!is_octal && end != digits.end()) refuse("a string has a bad escape");
    take(end - digits.begin());
    append_character(code, bytes);
  }

  std::string_view rest_;
  const std::string& name_;
  int line_ = 1;
  bool starts_line_ = true;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> split_template(std::string_view source, const std::string& name) {
  std::string plain = replace_all(replace_all(source, "\r\n", "\n"), "\r", "\n");
  if (plain.ends_with('\n')) plain.pop_back();
  return Lexer(plain, name).split();
}

}  // namespace triax::model::jinja
