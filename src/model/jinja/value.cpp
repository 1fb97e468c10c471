#include "model/jinja/value.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace triax::model::jinja {
namespace {

constexpr size_t steps_per_item = sizeof(Value) / sizeof(char32_t);

// A pointer without an owner.
std::shared_ptr<const void> unowned(const void* object) {
  return {std::shared_ptr<void>(), object};
}

}  // namespace

Value::Value(Text text) : kind_(Kind::string) {
  StepLimit::spend(text.size() + 2 * steps_per_item);
  object_ = std::make_shared<const Text>(std::move(text));
}

Value::Value(List items, Kind kind) : kind_(kind) {
  for (const Value& item : items) hold_depth_of(item);
  object_ = std::make_shared<const List>(std::move(items));
}

Value::Value(Dict entries) : kind_(Kind::dict) {
  for (const auto& [key, value] : entries) {
    hold_depth_of(key);
    hold_depth_of(value);
  }
  object_ = std::make_shared<const Dict>(std::move(entries));
}

// Comparing, printing and destroying all recurse.
void Value::hold_depth_of(const Value& inner) {
  StepLimit::spend(steps_per_item);
  depth_ = std::max(depth_, inner.depth_ + 1);
  if (depth_ <= deepest_value) return;
  throw InputError("a value is nested deeper than the limit of {}", deepest_value);
}

Value Value::of_namespace(Dict& members) {
  Value value;
  value.kind_ = Kind::name_space;
  value.object_ = unowned(&members);
  return value;
}

Value Value::of_macro(const Node* macro) {
  Value value;
  value.kind_ = Kind::callable;
  value.object_ = unowned(macro);
  return value;
}

std::string_view Value::type_name() const {
  constexpr std::string_view names[] = {
      "an undefined value", "none",      "a boolean", "an integer",  "a float",
      "a string",           "a list",    "a tuple",   "a generator", "a dict",
      "a namespace",        "a function"};
  return names[static_cast<size_t>(kind_)];
}

void Value::expect(bool holds, const char* kind) const {
  if (!holds) throw InputError("it has {} where it needs {}", type_name(), kind);
}

int64_t Value::integer() const {
  expect(is_integral(), "an integer");
  return integer_;
}

double Value::real() const {
  expect(is_number(), "a number");
  return is_integral() ? static_cast<double>(integer_) : real_;
}

const Text& Value::text() const {
  expect(is(Kind::string), "a string");
  return *static_cast<const Text*>(object_.get());
}

const List& Value::items() const {
  expect(has_items(), "a list");
  return *static_cast<const List*>(object_.get());
}

const Dict& Value::entries() const {
  expect(is(Kind::dict) || is(Kind::name_space), "a dict");
  return *static_cast<const Dict*>(object_.get());
}

Dict& Value::members() const {
  expect(is(Kind::name_space), "a namespace");
  return const_cast<Dict&>(entries());
}

const Node* Value::macro() const {
  expect(is(Kind::callable), "a macro");
  return static_cast<const Node*>(object_.get());
}

bool Value::truth() const {
  if (is_missing()) return false;
  if (is_number()) return real() != 0;
  return is(Kind::generator) || kind_ >= Kind::name_space || length() > 0;
}

int64_t Value::length() const {
  if (is(Kind::undefined)) return 0;
  if (is(Kind::string)) return std::ssize(text());
  return is(Kind::dict) ? std::ssize(entries()) : std::ssize(items());
}

List Value::elements() const {
  StepLimit::spend(length() * steps_per_item);
  if (has_items()) return items();
  List all;
  if (is(Kind::string)) {
    for (const char32_t letter : text()) all.emplace_back(Text(1, letter));
  } else if (is(Kind::dict)) {
    for (const auto& [key, value] : entries()) all.push_back(key);
  }
  return all;
}

bool Value::operator==(const Value& other) const {
  StepLimit::spend(2);
  if (is_integral() && other.is_integral()) return integer_ == other.integer_;
  if (is_number() && other.is_number()) return real() == other.real();
  if (kind_ != other.kind_) return false;
  if (object_ == other.object_) return true;
  if (kind_ >= Kind::name_space || length() != other.length()) return false;
  if (has_items()) return items() == other.items();
  if (is(Kind::string)) return find_text(text(), other.text()) == 0;
  return std::ranges::all_of(entries(), [&](const auto& entry) {
    const Value* found = find_entry(other.entries(), entry.first);
    return found != nullptr && *found == entry.second;
  });
}

bool Value::operator<(const Value& other) const {
  if (is_integral() && other.is_integral()) return integer_ < other.integer_;
  if (is_number()) return real() < other.real();
  StepLimit::spend(length() + 2);
  if (is(Kind::string)) return text() < other.text();
  return std::lexicographical_compare(items().begin(), items().end(), other.items().begin(),
                                      other.items().end());
}

const Value* find_entry(const Dict& entries, const Value& key) {
  for (const auto& [name, value] : entries) {
    if (name == key) return &value;
  }
  return nullptr;
}

void set_entry(Dict& entries, Value key, Value value) {
  for (auto& [name, old] : entries) {
    if (name != key) continue;
    old = std::move(value);
    return;
  }
  entries.emplace_back(std::move(key), std::move(value));
}

Value from_json(const nlohmann::ordered_json& json, int origin) {
  if (json.is_string()) return to_text(json.get_ref<const std::string&>(), origin);
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX) return json.get<double>();
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_array()) {
    List items;
    for (const auto& item : json) items.push_back(from_json(item, origin));
    return items;
  }
  if (!json.is_object()) return nullptr;
  Dict entries;
  for (const auto& [key, value] : json.items()) {
    entries.emplace_back(to_text(key, origin), from_json(value, origin));
  }
  return entries;
}

}  // namespace triax::model::jinja
