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
  enum class Kind : uint8_t { null, text, list, table, json };  // the last is left unparsed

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

// Whether they differ at most as "Gold Label" and "gold_label" do.
bool is_same_key(std::string_view a, std::string_view b);

// The cause to give when two keys could both be the one that was asked for.
std::string describe_twin_keys(const std::vector<std::string>& keys, size_t first, size_t second);

// Takes all that Python writes: NaN is null, as in pandas, and a string with a lone surrogate is
// left unparsed. Throws an InputError without a place.
Value parse_json_value(std::string_view text);

// A list as Python, NumPy or JSON prints it, which is how lists end up in CSV cells.
std::optional<Value> parse_printed_list(std::string_view text);
// Likewise for an object. It throws JSON's error if the text is neither.
Value parse_printed_object(std::string_view text);

}  // namespace triax::corpus
