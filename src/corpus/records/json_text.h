// Takes a document's text out of its JSON record.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

namespace triax::corpus {

// The parser reads up to this many bytes past the end of a record.
constexpr size_t json_padding = 64;

// For one thread.
class JsonTextReader {
 public:
  // `setting` is how the user names the field, for messages.
  explicit JsonTextReader(std::string field, std::string setting = "--text-field");
  ~JsonTextReader();

  // Valid UTF-8, which lasts until the next call. Throws DamageError.
  std::string_view text_of(std::string_view record);

  // As that record spelled it. If none is spelled as asked, the case of its letters may differ.
  std::string_view field_used() const { return field_used_; }

 private:
  struct Parser;
  std::string field_;
  std::string_view field_used_;
  std::string setting_;
  std::unique_ptr<Parser> parser_;
};

}  // namespace triax::corpus
