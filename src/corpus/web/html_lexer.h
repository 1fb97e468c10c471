// Splits HTML into text and tags by the rules of HTML5, in one pass and without copying.
#pragma once

#include <string>
#include <string_view>

namespace triax::corpus {

struct HtmlToken {
  enum class Kind { text, start_tag, end_tag, finished };
  Kind kind = Kind::finished;
  std::string_view text;  // with its character references as written; of a tag, the name
};

struct HtmlAttribute {
  std::string_view name;
  std::string_view value;
};

// Comments, doctypes and processing instructions are passed over.
class HtmlLexer {
 public:
  explicit HtmlLexer(std::string_view html) : rest_(html) {}

  HtmlToken next();

  // After a tag: its next attribute, or false if no more are left. They need not be read.
  bool next_attribute(HtmlAttribute& attribute);

  // Whether the tag, whose attributes have all been read, ended with "/>".
  bool self_closing() const { return self_closing_; }

  // After the start tag of an element that holds no markup, such as a script: its content.
  std::string_view raw_text(std::string_view lower_name);

 private:
  HtmlToken read_tag(HtmlToken::Kind kind);
  std::string_view read_value();
  void skip_attributes();
  void skip_comment();
  void skip_past(char end);

  template <typename Predicate>
  std::string_view take_while(Predicate holds);
  std::string_view take(size_t count);

  std::string_view rest_;
  bool in_tag_ = false;
  bool self_closing_ = false;
};

// `text` with &amp;, &#233; and the like replaced: `text` itself, or a view of `storage`.
std::string_view decode_entities(std::string_view text, std::string& storage);

}  // namespace triax::corpus
