#include "corpus/records/value.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/format.h"

namespace triax::corpus {
namespace {

constexpr int deepest_json = 64;

Value value_from_json(const nlohmann::json& json, int depth) {
  if (depth > deepest_json) {
    throw InputError("the JSON is nested deeper than the limit of {}; flatten it", deepest_json);
  }
  if (json.is_null()) return {};
  if (json.is_string()) return Value::of(json.get<std::string>());
  if (json.is_primitive()) return Value::of(json.dump());
  Value value{.kind = json.is_array() ? Value::Kind::list : Value::Kind::table};
  value.items.reserve(json.size());
  for (auto item = json.begin(); item != json.end(); ++item) {
    if (json.is_object()) value.keys.push_back(item.key());
    value.items.push_back(value_from_json(*item, depth + 1));
  }
  return value;
}

// A key that is spelled the same, or else one that differs only as "Gold Label" and "gold_label"
// do.
size_t index_of_key(const std::vector<std::string>& keys, std::string_view key) {
  const auto plain = [](char letter) {
    return letter == ' ' || letter == '-' ? '_' : std::tolower(static_cast<unsigned char>(letter));
  };
  const auto alike = [&](const std::string& other) {
    return std::ranges::equal(other, key, {}, plain, plain);
  };
  auto found = std::ranges::find(keys, key);
  if (found == keys.end()) found = std::ranges::find_if(keys, alike);
  return found - keys.begin();
}

}  // namespace

Value Value::of(std::string text) { return {.kind = Kind::text, .text = std::move(text)}; }

const Value* Value::find(std::string_view key) const {
  const size_t index = index_of_key(keys, key);
  return index == keys.size() || items[index].kind == Kind::null ? nullptr : &items[index];
}

const Value& Value::at(std::string_view key) const {
  if (const Value* value = find(key)) return *value;
  if (index_of_key(keys, key) < keys.size()) {
    throw InputError("the field \"{}\" is null; repair or remove the record", key);
  }
  throw InputError("the record has no field \"{}\" (it has {}); check that the task suits the data",
                   key, describe_keys());
}

const std::string& Value::text_at(std::string_view key) const {
  const Value& value = at(key);
  if (value.kind == Kind::text) return value.text;
  throw InputError("the field \"{}\" is {}, not text; check that the task suits the data", key,
                   value.kind == Kind::list ? "a list" : "an object");
}

std::vector<Value> Value::list_at(std::string_view key) const {
  const Value& value = at(key);
  if (value.kind == Kind::list) return value.items;
  if (std::optional<Value> list = parse_printed_list(value.text)) return std::move(list->items);
  throw InputError(R"(the field "{}" is not a list; write it as ["...", "..."])", key);
}

std::string Value::describe_keys() const {
  constexpr size_t most_keys = 20;
  std::vector<std::string> names;
  for (size_t i = 0; i < keys.size() && i <= most_keys; ++i) {
    names.push_back(i < most_keys ? '"' + printable(keys[i]) + '"' : "more");
  }
  return names.empty() ? "none" : format_list(names, "and");
}

void Value::set(std::string_view key, Value value) {
  const size_t index = std::ranges::find(keys, key) - keys.begin();
  if (index == keys.size()) {
    keys.emplace_back(key);
    items.emplace_back();
  }
  items[index] = std::move(value);
}

Value parse_json_value(std::string_view text) {
  try {
    return value_from_json(nlohmann::json::parse(text), 0);
  } catch (const nlohmann::json::exception& error) {
    // The library's place counts from the record's start, and its quotation may be long.
    std::string_view cause = error.what();
    if (const size_t dash = cause.find(" - "); dash != std::string_view::npos) {
      cause.remove_prefix(dash + 3);
    }
    throw InputError("the record is not valid JSON ({}); repair it",
                     printable(cause.substr(0, cause.find("; last read")), 120));
  }
}

}  // namespace triax::corpus
