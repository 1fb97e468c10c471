// [where]: keeps the documents whose own fields meet all of the conditions.
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text_tools.h"
#include "corpus/curate/filter.h"
#include "corpus/curate/record_fields.h"
#include "corpus/curate/rule_checker.h"

namespace triax::corpus::curate {
namespace where {

// The recipe's type decides how a field is compared: as a number, or as text. Of texts, only
// dates have an order.
using Operand = std::variant<double, std::string>;

enum Test : uint8_t { equals, not_equals, at_least, at_most, tests };
constexpr std::array<const char*, tests> test_keys = {"equals", "not_equals", "at_least",
                                                      "at_most"};

struct Condition {
  std::string field;
  bool keeps_missing = false;
  std::array<std::vector<Operand>, tests> operands;
  std::array<std::string, tests> reasons;
  std::string missing_reason;
};

void fields(FieldVisitor& visit, Condition& c) {
  visit("field", c.field, required());
  visit("if_missing", c.keeps_missing, one_of({"drop", "keep"}));
  for (size_t test = 0; test < tests; ++test) {
    std::vector<std::string> texts;
    for (const Operand& operand : c.operands[test]) {
      const auto* text = std::get_if<std::string>(&operand);
      texts.push_back(text != nullptr ? toml_string(*text)
                                      : fmt::to_string(std::get<double>(operand)));
    }
    visit(test_keys[test],
          TomlText{texts.empty() ? "" : fmt::format("[{}]", fmt::join(texts, ", "))});
  }
}

// As in ISO 8601, whose dates sort as text: a year, which may go on with a month, a day and a time.
bool is_date(std::string_view text) {
  constexpr std::string_view form = "0000-00-00";
  const std::string_view start = text.substr(0, form.size());
  const auto shape = [](char c) { return c >= '0' && c <= '9' ? '0' : c; };
  return start.size() % 3 == 1 && start.size() > 1 &&
         std::ranges::equal(start, form.substr(0, start.size()), {}, shape);
}

void validate(const Config& table, Condition& c) {
  for (size_t test = 0; test < tests; ++test) {
    const Config given = table[test_keys[test]];
    if (!given) continue;
    for (const Config& item : test < at_least ? given.list() : std::vector{given}) {
      const auto* text =
          std::get_if<std::string>(&c.operands[test].emplace_back(item.number_or_text()));
      if (test < at_least || text == nullptr || is_date(*text)) continue;
      item.refuse_value(R"(must be a number without quotes, or a date such as "2024-01-31")");
    }
    c.reasons[test] = c.field + std::array{" differs", " excluded", " too low", " too high"}[test];
  }
  c.missing_reason = c.field + " missing";
  if (std::ranges::all_of(c.reasons, &std::string::empty)) {
    table.refuse("a condition needs one of equals, not_equals, at_least and at_most");
  }
}

// A table's cells are text, which may spell a number.
std::optional<double> number_in(std::string_view text) {
  text = strip(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() && !std::isnan(number) ? std::optional(number)
                                                                          : std::nullopt;
}

bool marks_missing(std::string_view text) {
  constexpr std::string_view marks[] = {"na",  "n/a",  "#n/a", "nan", "-nan",
                                        "nat", "null", "none", "-"};
  return std::ranges::count(marks, ascii_lowered(strip(text))) > 0;
}

// A list is equal if one of its items is. Spreadsheets and pandas have their own case for booleans.
bool is_equal(const Value& value, const Operand& operand) {
  if (value.kind == Value::Kind::list) {
    return std::ranges::any_of(value.items,
                               [&](const Value& item) { return is_equal(item, operand); });
  }
  const auto* text = std::get_if<std::string>(&operand);
  if (text == nullptr) return number_in(value.text) == std::get<double>(operand);
  const std::string_view own = strip(value.text);
  return *text == "true" || *text == "false" ? ascii_lowered(own) == *text : own == *text;
}

}  // namespace where

class WhereFilter final : public Filter {
  std::string_view name() const override { return "where"; }
  void fields(FieldVisitor& visit) override { visit("keep", conditions_, required()); }

  std::optional<Reason> apply(Document& document, const FilterContext& context) const override {
    const Value record = record_of(document);
    std::optional<Reason> first;
    for (const where::Condition& condition : conditions_) {
      const std::optional<Reason> reason =
          judge(condition, find_field(record, condition.field), document, context.stats);
      if (!first) first = reason;
    }
    return first;
  }

  static std::optional<Reason> judge(const where::Condition& c, const std::optional<Value>& value,
                                     const Document& document, StageStats& stats) {
    if (!value) return if_missing(c);
    const auto equals_one = [&](where::Test test) {
      return std::ranges::any_of(c.operands[test], [&](const where::Operand& operand) {
        return where::is_equal(*value, operand);
      });
    };
    if (!c.operands[where::equals].empty() && !equals_one(where::equals))
      return c.reasons[where::equals];
    if (equals_one(where::not_equals)) return c.reasons[where::not_equals];

    RuleChecker check(document, stats);
    for (const where::Test test : {where::at_least, where::at_most}) {
      if (c.operands[test].empty()) continue;
      if (where::marks_missing(value->text)) return if_missing(c);
      if (const auto* date = std::get_if<std::string>(&c.operands[test].front())) {
        if (!where::is_date(strip(value->text))) refuse(c, *value, "a date such as 2024-01-31");
        const int order = replace_all(strip(value->text), " ", "T")
                              .substr(0, date->size())
                              .compare(replace_all(*date, " ", "T"));
        if (test == where::at_least ? order < 0 : order > 0) return c.reasons[test];
        continue;
      }
      const std::optional<double> number = where::number_in(value->text);
      if (!number) refuse(c, *value, "a number such as 3.5");
      const auto rule = test == where::at_least ? &RuleChecker::at_least : &RuleChecker::at_most;
      // JSON has no infinity for the statistics.
      (check.*rule)(c.reasons[test], std::clamp(*number, -1e300, 1e300),
                    std::get<double>(c.operands[test].front()));
    }
    return check.first_failure();
  }

  static std::optional<Reason> if_missing(const where::Condition& c) {
    return c.keeps_missing ? std::nullopt : std::optional<Reason>(c.missing_reason);
  }

  [[noreturn]] static void refuse(const where::Condition& c, const Value& value,
                                  const char* wanted) {
    throw InputError(R"([where] needs {} in the field "{}", which has {})", wanted, c.field,
                     value.kind == Value::Kind::text ? '"' + printable(value.text) + '"'
                                                     : "a list or an object");
  }

  std::vector<where::Condition> conditions_;
};

template std::unique_ptr<Filter> make_filter<WhereFilter>();

}  // namespace triax::corpus::curate
