#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <map>

#include "base/error.h"
#include "base/text_tools.h"
#include "model/jinja/builtins.h"

namespace triax::model::jinja {
namespace {

// `path` is a key, or keys between dots.
Value follow(Value object, const Value& path) {
  if (path.is_missing()) return object;
  if (!path.is(Value::Kind::string)) return item_of(object, path);
  for (const Value& key : call_method("split", path, {{Text(U".")}}).elements()) {
    const std::optional<int64_t> index = parse_whole_number(to_utf8(key.text()));
    object = item_of(object, index ? Value(*index) : key);
  }
  return object;
}

Value sort_key(const Value& item, const Value& path, const Value& case_sensitive) {
  const Value key = follow(item, path);
  return key.is(Value::Kind::string) && !case_sensitive.truth() ? call_method("lower", key, {})
                                                                : key;
}

Value sorted(const Value& value, const Arguments& arguments) {
  const List given = arguments.bind({"reverse", "case_sensitive", "attribute"});
  Dict keyed;
  for (const Value& item : value.elements())
    keyed.emplace_back(sort_key(item, given[2], given[1]), item);
  std::ranges::stable_sort(keyed, [&](const auto& a, const auto& b) {
    return given[0].truth() ? b.first < a.first : a.first < b.first;
  });
  return call_method("values", keyed, {});
}

Value sorted_entries(const Value& value, const Arguments& arguments) {
  const List given = arguments.bind({"case_sensitive", "by", "reverse"});
  const int64_t by = given[1] == Text(U"value") ? 1 : 0;
  return sorted(call_method("items", value, {}), {{given[2], given[0], by}});
}

Value without_repeats(const Value& value, const Arguments& arguments) {
  const List given = arguments.bind({"case_sensitive", "attribute"});
  Dict firsts;
  for (const Value& item : value.elements()) {
    const Value key = sort_key(item, given[1], given[0]);
    if (find_entry(firsts, key) == nullptr) firsts.emplace_back(key, item);
  }
  return {call_method("values", firsts, {}).items(), Value::Kind::generator};
}

Value take_first(Arguments& arguments) {
  if (arguments.positional.empty()) return {};
  Value first = arguments.positional.front();
  arguments.positional.erase(arguments.positional.begin());
  return first;
}

Value selected(std::string_view name, const Value& value, Arguments arguments) {
  const Value path = name.ends_with("attr") ? take_first(arguments) : Value();
  const std::string test = to_utf8(printed(take_first(arguments)));
  List kept;
  for (const Value& item : value.truth() ? value.elements() : List()) {
    const Value judged = follow(item, path);
    const bool passes = test.empty() ? judged.truth() : apply_test(test, judged, arguments);
    if (passes == name.starts_with("select")) kept.push_back(item);
  }
  return {std::move(kept), Value::Kind::generator};
}

Value mapped(const Value& value, Arguments arguments) {
  const std::string filter = to_utf8(printed(take_first(arguments)));
  if (filter == "map") throw InputError("map within map is not supported");
  const List given = filter.empty() ? arguments.bind({"attribute", "default"}) : List(2);
  List items = value.truth() ? value.elements() : List();
  for (Value& item : items) {
    item = filter.empty() ? follow(item, given[0]) : apply_filter(filter, item, arguments);
    if (item.is(Value::Kind::undefined) && !given[1].is_missing()) item = given[1];
  }
  return {std::move(items), Value::Kind::generator};
}

Value joined_items(const Value& value, const Arguments& arguments) {
  const List given = arguments.bind({"d", "attribute"});
  List parts = value.elements();
  for (Value& part : parts) part = printed(follow(part, given[1]));
  return call_method("join", printed(given[0]), {{parts}});
}

// As transformers defines it.
Value as_json(const Value& value, const Arguments& arguments) {
  const List given = arguments.bind({"ensure_ascii", "indent", "separators", "sort_keys"});
  JsonStyle style{.ensure_ascii = given[0].truth(), .sort_keys = given[3].truth()};
  if (!given[1].is_missing()) {
    style.indent =
        (given[1].is_number() ? apply_operator("*", Text(U" "), given[1]) : given[1]).text();
    style.item_separator = U",";
  }
  if (!given[2].is_missing()) {
    style.item_separator = item_of(given[2], int64_t{0}).text();
    style.key_separator = item_of(given[2], int64_t{1}).text();
  }
  return to_json_text(value, style);
}

Value or_default(const Value& value, const Arguments& arguments) {
  const List given = arguments.bind({"default_value", "boolean"});
  if (!value.is(Value::Kind::undefined) && (value.truth() || !given[1].truth())) return value;
  return arguments.positional.empty() && arguments.named.empty() ? Text() : given[0];
}

Value as_number(bool whole, const Value& value, const Arguments& arguments) {
  Value fallback = arguments.bind({"default"})[0];
  double number = value.is_number() ? value.real() : NAN;
  if (value.is(Value::Kind::string)) {
    const std::string digits(strip(to_utf8(printed(value))));
    const char* end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, number).ptr != end) number = NAN;
  }
  if (!(std::abs(number) < (whole ? 0x1p63 : INFINITY))) {
    if (!fallback.is(Value::Kind::undefined)) return fallback;
    number = 0;
  }
  return whole ? Value(static_cast<int64_t>(number)) : Value(number);
}

// Those without arguments.
std::optional<Value> apply_plain_filter(std::string_view name, const Value& value) {
  if (name == "length" || name == "count") return value.length();
  if (name == "string" || name == "safe") return printed(value);
  if (name == "list") return value.elements();
  if (name == "first" || name == "last")
    return item_of(value.elements(), int64_t{name == "first" ? 0 : -1});
  if (name == "reverse") {
    return slice_of(value.is(Value::Kind::string) ? value : value.elements(), {}, {}, int64_t{-1});
  }
  if (name != "items") return std::nullopt;
  return Value(value.is(Value::Kind::undefined) ? List() : call_method("items", value, {}).items(),
               Value::Kind::generator);
}

}  // namespace

Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments) {
  static const std::map<std::string_view, std::function<Value(const Value&, const Arguments&)>>
      filters = {{"sort", sorted},
                 {"dictsort", sorted_entries},
                 {"unique", without_repeats},
                 {"map", mapped},
                 {"join", joined_items},
                 {"tojson", as_json},
                 {"default", or_default},
                 {"d", or_default}};
  if (const auto found = filters.find(name); found != filters.end()) {
    return found->second(value, arguments);
  }
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr") {
    return selected(name, value, arguments);
  }
  if (name == "int" || name == "float") return as_number(name == "int", value, arguments);
  if (name == "trim") return call_method("strip", printed(value), arguments);
  if (name == "upper" || name == "lower" || name == "capitalize" || name == "replace") {
    return call_method(name, printed(value), arguments);
  }
  if (std::optional<Value> result = apply_plain_filter(name, value)) {
    arguments.bind({});
    return *result;
  }
  throw InputError("the filter {} is not supported", name);
}

}  // namespace triax::model::jinja
