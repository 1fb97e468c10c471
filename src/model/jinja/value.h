// A template's values, which behave as Python's do. Faults are InputErrors without a place.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <utility>
#include <vector>

#include "model/jinja/text.h"

namespace triax::model::jinja {

constexpr int deepest_value = 64;

class Value;
struct Node;
using List = std::vector<Value>;
using Dict = std::vector<std::pair<Value, Value>>;  // in the order of insertion

// Immutable and cheap to copy.
class Value {
 public:
  enum class Kind : uint8_t {
    undefined,
    none,
    boolean,
    integer,
    real,
    string,
    list,
    tuple,
    generator,  // what `map` and `select` give: it is true even if empty
    dict,
    name_space,
    callable,
  };

  Value() = default;
  // NOLINTBEGIN(google-explicit-constructor): so that functions can return what they compute.
  Value(std::nullptr_t) : kind_(Kind::none) {}
  Value(bool truth) : kind_(Kind::boolean), integer_(truth ? 1 : 0) {}
  Value(int64_t integer) : kind_(Kind::integer), integer_(integer) {}
  Value(double real) : kind_(Kind::real), real_(real) {}
  Value(Text text);
  Value(List items, Kind kind = Kind::list);
  Value(Dict entries);
  // NOLINTEND(google-explicit-constructor)
  Value(const void*) = delete;  // which would otherwise be a boolean

  // Neither owns what it points to, so no cycle can leak. A null macro is a method.
  static Value of_namespace(Dict& members);
  static Value of_macro(const Node* macro);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_integral() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_integral() || is(Kind::real); }
  bool has_items() const { return kind_ >= Kind::list && kind_ <= Kind::generator; }
  bool is_missing() const { return kind_ <= Kind::none; }
  std::string_view type_name() const;

  // Each refuses a value of another kind.
  int64_t integer() const;
  double real() const;
  const Text& text() const;
  const List& items() const;
  const Dict& entries() const;  // also of a namespace
  Dict& members() const;        // only of a namespace
  const Node* macro() const;

  bool truth() const;
  int64_t length() const;
  List elements() const;  // what a loop goes over

  bool operator==(const Value& other) const;
  bool operator<(const Value& other) const;

 private:
  void expect(bool holds, const char* kind) const;
  void hold_depth_of(const Value& inner);

  Kind kind_ = Kind::undefined;
  int depth_ = 0;
  int64_t integer_ = 0;
  double real_ = 0;
  std::shared_ptr<const void> object_;
};

const Value* find_entry(const Dict& entries, const Value& key);
void set_entry(Dict& entries, Value key, Value value);

// Its strings, keys included, get that origin.
Value from_json(const nlohmann::ordered_json& json, int origin = 0);

// Python's str().
Text printed(const Value& value);

// The options of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  std::optional<Text> indent;
  Text item_separator = U", ";
  Text key_separator = U": ";
  bool sort_keys = false;
};
Text to_json_text(const Value& value, const JsonStyle& style = {});

}  // namespace triax::model::jinja
