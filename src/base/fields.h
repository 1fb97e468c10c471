// Settings that are declared once. A struct lists its keys in one function,
//
//   void fields(FieldVisitor& visit, OptimizerConfig& c) {
//     visit("eps", c.epsilon, between(1e-30, 1));
//   }
//
// and the functions at the end of this file use it to read, list and write them. Rules across keys
// go in an optional `void validate(const Config& table, T&)`, which runs after the table is read.
#pragma once

#include <array>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "base/config.h"

namespace triax {

// What a key accepts. For a list, the limits apply to each item.
struct Rule {
  enum class Unit { none, seconds, bytes };

  double least = 0;
  double most = std::numeric_limits<double>::max();
  bool excludes_least = false;
  bool excludes_most = false;
  Unit unit = Unit::none;
  std::vector<std::string> names;  // of an enumeration's values, in order
  bool allows_empty_text = false;
  bool is_required = false;
  std::optional<double> fallback;
  std::string refusal;  // if not empty, why the key does not apply

  Rule required() &&;
  // For a default that depends on earlier keys. Any other default is the member's initial value.
  Rule by_default(double value) &&;
  // Unless `applies`, the key is not written, and a file that sets it is refused with `reason`.
  Rule only_if(bool applies, std::string reason) &&;
};

Rule at_least(double least);
Rule between(double least, double most);
Rule above_zero(double most = Rule().most);
Rule below_one();
Rule one_of(std::vector<std::string> names);
Rule duration();
Rule byte_size();
Rule required();
Rule only_if(bool applies, std::string reason);

// Whether a stopped job may go on with another value.
enum class OnResume {
  may_change,
  must_match,  // unless the user allows changes
  fixed,       // the stored weights depend on it
};

enum class Reading {
  whole,    // an absent key is required or takes its default
  overlay,  // an absent key leaves its member as it is
  stored,   // as `whole`, from a file that triax wrote, to which the limits do not apply
};

// A value that its owner reads by other means. It is written as it stands, unless it is empty.
struct TomlText {
  std::string text;
};

class FieldVisitor;
using VisitFields = std::function<void(FieldVisitor&)>;

class FieldVisitor {
 public:
  struct Field {
    std::string key;
    const Rule& rule;
    OnResume on_resume;
    std::function<void(const Config& given, Reading)> read;
    // The value as TOML, or nothing if it is not set. Paths are relative to `folder`, if given.
    std::function<std::string(const Path& folder)> write;
    VisitFields inner;     // the keys of a table, or of a list's tables; else empty
    std::string fallback;  // the rule's, as TOML
  };

  virtual ~FieldVisitor() = default;

  // `value` is a bool, a number or a pair of them, text, a path or an enumeration; a table, which
  // is a struct with `fields` or a function that takes a visitor; or an optional or a vector of
  // these. A count of 0, where the rule asks for more, means that the key is not set.
  template <typename T>
  void operator()(std::string key, T&& value, const Rule& rule = {},
                  OnResume on_resume = OnResume::must_match);

 private:
  virtual void visit(const Field& field) = 0;
};

struct Setting {
  std::string key;    // with its table, as in "model.hidden"
  std::string value;  // TOML
  OnResume on_resume = OnResume::must_match;
  std::string fallback;  // the rule's `by_default`, as TOML, if it has one
};

// Unknown keys are not refused here: give `list_keys` to Config::allow_only first.
void read_fields(const Config& table, const VisitFields& visit, Reading reading = Reading::whole);
std::vector<std::string> list_keys(const VisitFields& visit);
// The keys that are set, in order. Those of a table at the top are listed one by one.
std::vector<Setting> list_settings(const VisitFields& visit, const Path& folder = {});
std::string settings_toml(std::vector<Setting> settings);

template <typename T>
VisitFields fields_of(T& table) {
  if constexpr (std::is_invocable_v<T&, FieldVisitor&>) {
    return std::ref(table);
  } else {
    return [&table](FieldVisitor& visit) { fields(visit, table); };
  }
}

// Reads the table's keys into `value`, and then applies its `validate`.
template <typename T>
void read_table(const Config& table, T& value, Reading reading = Reading::whole) {
  read_fields(table, fields_of(value), reading);
  if constexpr (requires { validate(table, value); }) validate(table, value);
}

}  // namespace triax

#include "base/field_values.h"
