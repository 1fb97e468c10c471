// A record of a data set, or one of its fields, whatever the format that it came in.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/display.h"

namespace triax::corpus {

struct Value {
  enum class Kind : uint8_t { null, text, list, table, json };  // the last only in a RawRecord

  Kind kind = Kind::null;
  std::string text;  // numbers and booleans too, as JSON spells them
  std::vector<Value> items;
  std::vector<std::string> keys;  // of a table's items

  static Value of(std::string text);

  // The members below are for a table. Errors are InputErrors that lack the record's place.
  const Value* find(std::string_view key) const;  // null if it is absent or null
  const Value& at(std::string_view key) const;
  const std::string& text_at(std::string_view key) const;
  std::vector<Value> list_at(std::string_view key) const;  // text counts if it spells a list
  std::string describe_keys() const;
  void set(std::string_view key, Value value);
};

// Throws an InputError without a place.
Value parse_json_value(std::string_view text);

// A list as Python, NumPy or JSON prints it, which is how lists end up in CSV cells.
std::optional<Value> parse_printed_list(std::string_view text);

}  // namespace triax::corpus
