// Takes a document's text out of a JSON record or a row, without building its other fields.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "corpus/records/record_reader.h"

namespace triax::corpus {

// The parser reads up to this many bytes past the end of a record.
constexpr size_t json_padding = 64;

// The fields that show a record to be a conversation.
inline const std::vector<std::string> conversation_fields = {
    "messages", "conversations", "prompt", "completion", "instruction", "output"};

// For one thread.
class TextField {
 public:
  // `setting` is how the user names the field, for messages.
  explicit TextField(std::string name, std::string setting = "--text-field");
  ~TextField();

  // Valid UTF-8, which lasts until the next call or the record's end. JSON is copied first, unless
  // json_padding readable bytes follow it. Throws DamageError.
  std::string_view text_of(const RawRecord& record, bool is_padded);
  std::string_view text_of_json(std::string_view json, bool is_padded);
  std::string_view text_of_row(const Value& row);

  // As that record spelled it. If none is spelled as asked, the case of its letters may differ.
  std::string_view name_used() const { return other_spelling_.empty() ? name_ : other_spelling_; }

 private:
  struct Parser;

  size_t find_among(const std::vector<std::string>& keys);
  [[noreturn]] void refuse_value(std::string_view json) const;

  std::string name_;
  std::string other_spelling_;
  std::string setting_;
  std::unique_ptr<Parser> parser_;
};

}  // namespace triax::corpus
