#include "base/fields.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

namespace triax {
namespace {

using Field = FieldVisitor::Field;

void for_each_field(const VisitFields& visit_fields, std::function<void(const Field&)> action) {
  struct Visitor final : FieldVisitor {
    void visit(const Field& field) override { on_field(field); }
    std::function<void(const Field&)> on_field;
  } visitor;
  visitor.on_field = std::move(action);
  visit_fields(visitor);
}

std::string written_value(const Field& field, const Path& folder) {
  return field.rule.refusal.empty() ? field.write(folder) : "";
}

// Whole numbers stop at 2^60 unless the rule says otherwise, so that sums of a few cannot overflow.
int64_t most_integer(const Rule& rule) {
  if (rule.most == Rule().most) return int64_t{1} << 60;
  return rule.most < 0x1p63 ? static_cast<int64_t>(rule.most) : std::numeric_limits<int64_t>::max();
}

}  // namespace

Rule Rule::required() && {
  is_required = true;
  return std::move(*this);
}

Rule Rule::by_default(double value) && {
  fallback = value;
  return std::move(*this);
}

Rule Rule::only_if(bool applies, std::string reason) && {
  if (!applies && refusal.empty()) refusal = std::move(reason);
  return std::move(*this);
}

Rule at_least(double least) { return {.least = least}; }
Rule between(double least, double most) { return {.least = least, .most = most}; }
Rule above_zero(double most) { return {.most = most, .excludes_least = true}; }
Rule below_one() { return {.most = 1, .excludes_most = true}; }
Rule one_of(std::vector<std::string> names) { return {.names = std::move(names)}; }
Rule duration() { return {.unit = Rule::Unit::seconds}; }
Rule byte_size() { return {.unit = Rule::Unit::bytes}; }
Rule required() { return Rule().required(); }
Rule only_if(bool applies, std::string reason) {
  return Rule().only_if(applies, std::move(reason));
}

namespace field_values {

int64_t read_integer(const Config& given, const Rule& rule, Reading reading) {
  if (!rule.names.empty()) return static_cast<int64_t>(given.choice(rule.names));
  if (rule.unit == Rule::Unit::bytes) return given.bytes();
  return given.integer(static_cast<int64_t>(rule.least),
                       most_integer(reading == Reading::stored ? Rule() : rule));
}

double read_number(const Config& given, const Rule& rule, Reading reading) {
  if (rule.unit == Rule::Unit::seconds) return given.seconds();
  if (reading == Reading::stored) return given.number(0);
  const double value = given.number(rule.least, rule.excludes_most ? Rule().most : rule.most);
  if (rule.excludes_least && value == rule.least) {
    given.refuse_value(fmt::format("must be above {}", rule.least));
  }
  if (rule.excludes_most && value >= rule.most) {
    given.refuse_value(fmt::format("must be below {}", rule.most));
  }
  return value;
}

void read_pair(const Config& given, std::array<double, 2>& pair, const Rule& rule) {
  const std::vector<Config> items = given.list();
  if (items.size() != 2) {
    given.refuse_value(fmt::format("must be two numbers, such as [{}, {}]", pair[0], pair[1]));
  }
  pair = {read_number(items[0], rule, Reading::whole), read_number(items[1], rule, Reading::whole)};
}

std::string write_integer(int64_t value, const Rule& rule) {
  if (!rule.names.empty()) return toml_string(rule.names[value]);
  return value == 0 && rule.least > 0 ? "" : std::to_string(value);
}

// The shortest digits that read back as the same number. toml++ would write 3e-4 with 17.
std::string write_number(double value) { return fmt::format("{}", value); }

// Relative, so that a project can move as a whole.
std::string write_path(const Path& path, const Path& folder) {
  std::error_code error;
  const Path way = folder.empty() || names_hub_data(path) ? path : relative(path, folder, error);
  return toml_string((error || way.empty() ? path : way).string());
}

std::string write_list(const std::vector<std::string>& items) {
  if (items.empty()) return {};
  if (items[0].starts_with('{')) return fmt::format("[\n  {},\n]", fmt::join(items, ",\n  "));
  return fmt::format("[{}]", fmt::join(items, ", "));
}

std::string write_table(const VisitFields& visit, const Path& folder) {
  std::vector<std::string> pairs;
  for_each_field(visit, [&](const Field& field) {
    const std::string value = written_value(field, folder);
    if (!value.empty()) pairs.push_back(fmt::format("{} = {}", field.key, value));
  });
  return fmt::format("{{ {} }}", fmt::join(pairs, ", "));
}

}  // namespace field_values

void read_fields(const Config& table, const VisitFields& visit, Reading reading) {
  for_each_field(visit, [&](const Field& field) {
    const Config given = table[field.key];
    if (field.rule.refusal.empty()) return field.read(given, reading);
    if (given) given.refuse_value(field.rule.refusal);
  });
}

std::vector<std::string> list_keys(const VisitFields& visit) {
  std::vector<std::string> keys;
  for_each_field(visit, [&](const Field& field) {
    if (!field.inner) return keys.push_back(field.key);
    for (const std::string& key : list_keys(field.inner)) keys.push_back(field.key + "." + key);
  });
  return keys;
}

std::vector<Setting> list_settings(const VisitFields& visit, const Path& folder) {
  std::vector<Setting> settings;
  const auto add = [&](const std::string& prefix, const Field& field, OnResume at_most) {
    std::string value = written_value(field, folder);
    if (value.empty()) return;
    settings.push_back(
        {prefix + field.key, std::move(value), std::min(field.on_resume, at_most), field.fallback});
  };
  for_each_field(visit, [&](const Field& field) {
    if (!field.inner || !written_value(field, folder).starts_with('{')) {
      return add("", field, OnResume::fixed);
    }
    // A table that may change frees all of its keys.
    const bool is_free = field.on_resume == OnResume::may_change;
    for_each_field(field.inner, [&](const Field& inner) {
      add(field.key + ".", inner, is_free ? OnResume::may_change : OnResume::fixed);
    });
  });
  return settings;
}

std::string settings_toml(std::vector<Setting> settings) {
  std::ranges::stable_partition(
      settings, [](const Setting& setting) { return setting.key.find('.') == std::string::npos; });
  std::string text;
  std::string open_table;
  for (const Setting& setting : settings) {
    const size_t name = setting.key.find('.') + 1;
    const std::string table = setting.key.substr(0, name == 0 ? 0 : name - 1);
    if (std::exchange(open_table, table) != table) text += fmt::format("\n[{}]\n", table);
    text += fmt::format("{} = {}\n", setting.key.substr(name), setting.value);
  }
  return text;
}

}  // namespace triax
