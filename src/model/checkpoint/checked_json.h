// Strict reading of JSON from files that may hold anything. Every function throws InputError with
// the cause alone, and its caller adds the file. For the module's .cpp files only.
#pragma once

#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace triax::model::checked_json {

using Json = nlohmann::json;

// Printing and copying a value recurse, so unbounded nesting would overflow the stack.
constexpr int nesting_limit = 64;

// Parsing itself does not recurse. Its callback could count levels, but takes quadratic time.
inline bool nests_deeper(const Json& value, int levels) {
  const auto is_too_deep = [&](const Json& item) { return nests_deeper(item, levels - 1); };
  return value.is_structured() &&
         (levels == 0 || std::any_of(value.begin(), value.end(), is_too_deep));
}

inline Json parse(std::string_view text, int limit = nesting_limit) {
  // The parser would take a zero byte for the end.
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos) {
    throw InputError("not valid JSON: byte {} is zero", zero);
  }
  try {
    Json value = Json::parse(text);
    if (nests_deeper(value, limit)) throw InputError("JSON nests deeper than {} levels", limit);
    return value;
  } catch (const Json::parse_error& error) {
    throw InputError("not valid JSON at line {}",
                     1 + std::ranges::count(text.substr(0, error.byte - 1), '\n'));
  } catch (const Json::out_of_range&) {
    throw InputError("not valid JSON: a number is too large");
  }
}

inline const Json& member(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end()) throw InputError("\"{}\" is missing", key);
  return *found;
}

// The value as a Json::object_t, Json::array_t or std::string. `what` is for messages.
template <typename T>
const T& as(const Json& value, std::string_view what) {
  const T* typed = value.get_ptr<const T*>();
  if (typed == nullptr) throw InputError("\"{}\" has the wrong type, {}", what, value.type_name());
  return *typed;
}

template <typename T>
const T& member_as(const Json& object, const char* key) {
  return as<T>(member(object, key), key);
}

inline int64_t as_count(const Json& value, std::string_view what) {
  if (!value.is_number_unsigned() || value.get<uint64_t>() > INT64_MAX) {
    throw InputError("\"{}\" is not a whole number from 0 to 2^63 - 1", what);
  }
  return value.get<int64_t>();
}

inline std::vector<int64_t> as_counts(const Json& value, std::string_view what) {
  std::vector<int64_t> counts;
  for (const Json& item : as<Json::array_t>(value, what)) counts.push_back(as_count(item, what));
  return counts;
}

inline std::pair<int64_t, int64_t> as_count_pair(const Json& value, std::string_view what) {
  const std::vector<int64_t> counts = as_counts(value, what);
  if (counts.size() != 2) throw InputError("\"{}\" is not a pair of numbers", what);
  return {counts[0], counts[1]};
}

}  // namespace triax::model::checked_json
