#include "corpus/records/value.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <tuple>

#include "base/error.h"
#include "base/format.h"
#include "base/python_json.h"
#include "base/unicode.h"

namespace triax::corpus {
namespace {

constexpr int deepest_json = 64;

// The next token that is a value or a bracket.
std::string_view take_json_item(std::string_view& json) {
  json.remove_prefix(std::min(json.find_first_not_of(" \t\r\n,:"), json.size()));
  return json.empty() ? json : take_json_token(json);
}

Value primitive_value(std::string_view token) {
  if (token == "null" || token == "NaN") return {};
  const bool is_string = token.starts_with('"');
  if (token.find_first_of(is_string ? "\\" : ".eE") == std::string_view::npos) {
    return Value::of(std::string(is_string ? token.substr(1, token.size() - 2) : token));
  }
  const auto json = nlohmann::json::parse(token, nullptr, /*allow_exceptions=*/false);
  if (json.is_discarded()) return {.kind = Value::Kind::json, .text = std::string(token)};
  return Value::of(is_string ? json.get<std::string>() : json.dump());
}

// The value that starts with `token` and goes on in `json`, which has been validated. A parser's
// own tree would keep only one of two equal keys.
Value take_json_value(std::string_view token, std::string_view& json, int depth) {
  if (depth > deepest_json) {
    throw InputError("the JSON is nested deeper than the limit of {}; flatten it", deepest_json);
  }
  if (token != "[" && token != "{") return primitive_value(token);
  Value value{.kind = token == "[" ? Value::Kind::list : Value::Kind::table};
  for (token = take_json_item(json); token != "]" && token != "}" && !token.empty();
       token = take_json_item(json)) {
    if (value.kind == Value::Kind::table) {
      value.keys.push_back(primitive_value(token).text);
      token = take_json_item(json);
    }
    value.items.push_back(take_json_value(token, json, depth + 1));
  }
  return value;
}

// A key that is spelled the same, or else one that is alike.
size_t index_of_key(const std::vector<std::string>& keys, std::string_view key) {
  const bool is_exact = std::ranges::find(keys, key) != keys.end();
  const auto matches = [&](const std::string& other) {
    return is_exact ? other == key : is_same_key(other, key);
  };
  const auto found = std::ranges::find_if(keys, matches);
  if (found == keys.end()) return keys.size();
  if (const auto twin = std::find_if(found + 1, keys.end(), matches); twin != keys.end()) {
    throw InputError(describe_twin_keys(keys, found - keys.begin(), twin - keys.begin()));
  }
  return found - keys.begin();
}

}  // namespace

bool is_same_key(std::string_view a, std::string_view b) {
  const auto plain = [](char letter) {
    return letter == ' ' || letter == '-' ? '_' : std::tolower(static_cast<unsigned char>(letter));
  };
  return std::ranges::equal(a, b, {}, plain, plain);
}

std::string describe_twin_keys(const std::vector<std::string>& keys, size_t first, size_t second) {
  return fmt::format(
      R"(the record has both "{}" (field {}) and "{}" (field {}), and either could be meant; rename one)",
      printable(keys[first]), first + 1, printable(keys[second]), second + 1);
}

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
  if (value.kind == Kind::json) {
    throw InputError(
        R"(the field "{}" has a bad escape or a lone surrogate such as \ud800; repair it)", key);
  }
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
    if (!nlohmann::json::accept(text))
      std::ignore = nlohmann::json::parse(without_python_extensions(text));
    if (text.starts_with(utf8_byte_order_mark)) text.remove_prefix(utf8_byte_order_mark.size());
    const std::string_view first = take_json_item(text);
    return take_json_value(first, text, 0);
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
