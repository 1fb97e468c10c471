// How fields.h reads and writes a value of each type. Include that file, not this one.
#pragma once

#include "base/fields.h"

namespace triax {
namespace field_values {

template <typename T>
concept Table = std::is_invocable_v<T&, FieldVisitor&> ||
                requires(FieldVisitor& visit, T& table) { fields(visit, table); };
template <typename T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;
template <typename T>
concept Vector = std::same_as<T, std::vector<typename T::value_type>>;
template <typename T>
concept Pair = std::same_as<T, std::array<double, 2>>;

int64_t read_integer(const Config& given, const Rule& rule, Reading reading);
double read_number(const Config& given, const Rule& rule, Reading reading);
void read_pair(const Config& given, std::array<double, 2>& pair, const Rule& rule);

std::string write_integer(int64_t value, const Rule& rule);
std::string write_number(double value);
std::string write_path(const Path& path, const Path& folder);
std::string write_list(const std::vector<std::string>& items);
std::string write_table(const VisitFields& visit, const Path& folder);

template <typename T>
void read(const Config& given, T& value, const Rule& rule, Reading reading) {
  if constexpr (Optional<T>) {
    read(given, value.emplace(), rule, reading == Reading::overlay ? Reading::whole : reading);
  } else if constexpr (Vector<T>) {
    value.clear();
    for (const Config& item : given.list()) read(item, value.emplace_back(), rule, reading);
  } else if constexpr (Pair<T>) {
    read_pair(given, value, rule);
  } else if constexpr (Table<T>) {
    read_table(given, value, reading);
  } else if constexpr (std::same_as<T, Path>) {
    value = given.path();
  } else if constexpr (std::same_as<T, std::string>) {
    value = rule.allows_empty_text ? given.text_or_empty() : given.text();
  } else if constexpr (std::same_as<T, bool>) {
    value = rule.names.empty() ? given.boolean() : given.choice(rule.names) == 1;
  } else if constexpr (std::floating_point<T>) {
    value = read_number(given, rule, reading);
  } else if constexpr (!std::same_as<T, TomlText>) {
    value = static_cast<T>(read_integer(given, rule, reading));
  }
}

template <typename T>
std::string write(T& value, const Rule& rule, const Path& folder) {
  if constexpr (Optional<T>) {
    return value ? write(*value, rule, folder) : "";
  } else if constexpr (Vector<T> || Pair<T>) {
    std::vector<std::string> items;
    items.reserve(value.size());
    for (auto& item : value) items.push_back(write(item, rule, folder));
    return write_list(items);
  } else if constexpr (Table<T>) {
    return write_table(fields_of(value), folder);
  } else if constexpr (std::same_as<T, Path>) {
    return write_path(value, folder);
  } else if constexpr (std::same_as<T, std::string>) {
    return toml_string(value);
  } else if constexpr (std::same_as<T, TomlText>) {
    return value.text;
  } else if constexpr (std::floating_point<T>) {
    return write_number(value);
  } else {
    if (std::same_as<T, bool> && rule.names.empty()) return value == T() ? "false" : "true";
    return write_integer(static_cast<int64_t>(value), rule);
  }
}

// An optional table that is not set, and a list of tables, show the keys of a new table.
template <typename T>
VisitFields inner_fields(T& value) {
  if constexpr (Table<T>) {
    return fields_of(value);
  } else if constexpr (Optional<T> || Vector<T>) {
    if constexpr (Table<typename T::value_type>) {
      if constexpr (Optional<T>) {
        if (value) return fields_of(*value);
      }
      return
          [table = typename T::value_type()](FieldVisitor& visit) mutable { fields(visit, table); };
    }
  }
  return nullptr;
}

}  // namespace field_values

template <typename T>
void FieldVisitor::operator()(std::string key, T&& value, const Rule& rule, OnResume on_resume) {
  using Value = std::remove_reference_t<T>;
  std::optional<std::conditional_t<std::is_arithmetic_v<Value>, Value, double>> fallback;
  if (rule.fallback) fallback.emplace(*rule.fallback);
  const auto read = [&](const Config& given, Reading reading) {
    const bool fills_absent = reading != Reading::overlay;
    if (given || field_values::Table<Value> || (fills_absent && rule.is_required)) {
      field_values::read(given, value, rule, reading);
    } else if constexpr (std::is_arithmetic_v<Value>) {
      if (fills_absent && fallback) value = *fallback;
    }
  };
  const auto write = [&](const Path& folder) { return field_values::write(value, rule, folder); };
  visit({std::move(key), rule, on_resume, read, write, field_values::inner_fields(value),
         field_values::write(fallback, rule, {})});
}

}  // namespace triax
