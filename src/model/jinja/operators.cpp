// Arithmetic, comparison, indexing and the tests.
#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"
#include "model/jinja/builtins.h"

namespace triax::model::jinja {
namespace {

bool contains(const Value& container, const Value& part) {
  if (container.is(Value::Kind::string)) {
    return find_text(container.text(), part.text()) != TextView::npos;
  }
  return std::ranges::count(container.elements(), part) > 0;
}

Value joined(const Value& left, const Value& right) {
  if (left.is(Value::Kind::string)) {
    Text text = left.text();
    append(text, right.text());
    return text;
  }
  List items = left.items();
  items.insert(items.end(), right.items().begin(), right.items().end());
  return {std::move(items), left.kind()};
}

Value repeated(const Value& sequence, int64_t count) {
  if (sequence.is(Value::Kind::string)) {
    Text text;
    for (; count > 0; --count) append(text, sequence.text());
    return text;
  }
  List items;
  for (; count > 0 && !sequence.items().empty(); --count) {
    for (Value& item : sequence.elements()) items.push_back(std::move(item));
  }
  return {std::move(items), sequence.kind()};
}

Value arithmetic(std::string_view symbol, const Value& left, const Value& right) {
  const double a = left.real();
  const double b = right.real();
  if (b == 0 && (symbol[0] == '/' || symbol == "%")) throw InputError("it divides by zero");
  if (symbol == "/") return a / b;
  const double result = symbol == "+"    ? a + b
                        : symbol == "-"  ? a - b
                        : symbol == "*"  ? a * b
                        : symbol == "//" ? std::floor(a / b)
                        : symbol == "%"  ? a - b * std::floor(a / b)
                                         : std::pow(a, b);
  if (!left.is_integral() || !right.is_integral() || (symbol == "**" && b < 0)) return result;
  if (std::max({std::abs(a), std::abs(b), std::abs(result)}) >= 0x1p52) {
    throw InputError("it computes with an integer past 2^52, which is the limit");
  }
  return static_cast<int64_t>(result);
}

// Such a name is true in a condition, even if the dict has no such key.
bool names_method(const Value& object, const Value& key) {
  return object.is(Value::Kind::dict) && key.is(Value::Kind::string) &&
         (key.text() == U"items" || key.text() == U"keys" || key.text() == U"values" ||
          key.text() == U"get");
}

}  // namespace

List Arguments::bind(const std::vector<std::string_view>& parameters) const {
  if (positional.size() > parameters.size()) throw InputError("a call has too many arguments");
  List values = positional;
  values.resize(parameters.size());
  for (const auto& [key, value] : named) {
    const std::string name = to_utf8(key.text());
    const auto found = std::ranges::find(parameters, name);
    if (found == parameters.end()) throw InputError("the argument {} is not supported", name);
    values[found - parameters.begin()] = value;
  }
  return values;
}

Value apply_operator(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==") return left == right;
  if (symbol == "!=") return left != right;
  if (symbol == "in") return contains(right, left);
  if (symbol == "<" || symbol == "<=") return left < right || (symbol == "<=" && left == right);
  if (symbol == ">" || symbol == ">=") return right < left || (symbol == ">=" && left == right);
  if (symbol == "~") return joined(printed(left), printed(right));
  const auto is_sequence = [](const Value& v) {
    return v.is(Value::Kind::string) || v.has_items();
  };
  if (symbol == "+" && is_sequence(left)) return joined(left, right);
  if (symbol == "*" && is_sequence(left)) return repeated(left, right.integer());
  if (symbol == "*" && is_sequence(right)) return repeated(right, left.integer());
  if (symbol == "%" && is_sequence(left)) throw InputError("formatting with % is not supported");
  return arithmetic(symbol, left, right);
}

Value item_of(const Value& object, const Value& key) {
  if (object.is(Value::Kind::undefined)) {
    throw InputError("it asks an undefined value for {}", to_utf8(to_json_text(key)));
  }
  if (object.is(Value::Kind::dict) || object.is(Value::Kind::name_space)) {
    if (const Value* found = find_entry(object.entries(), key)) return *found;
    return names_method(object, key) ? Value::of_macro(nullptr) : Value();
  }
  if (!key.is_integral() || !(object.has_items() || object.is(Value::Kind::string))) return {};
  const int64_t index = key.integer() + (key.integer() < 0 ? object.length() : 0);
  if (index < 0 || index >= object.length()) return {};
  return object.has_items() ? object.items()[index] : Value(object.text().substr(index, 1));
}

Value attribute_of(const Value& object, const Value& name) {
  return names_method(object, name) ? Value::of_macro(nullptr) : item_of(object, name);
}

Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step) {
  const bool is_text = object.is(Value::Kind::string);
  const int64_t size = is_text ? object.length() : std::ssize(object.items());
  const int64_t stride = step.is_missing() ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) throw InputError("a slice has the step 0");
  const int64_t low = stride > 0 ? 0 : -1;
  const int64_t high = low + size;
  const auto place = [&](const Value& bound, int64_t absent) {
    if (bound.is_missing()) return absent;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? size : 0), low, high);
  };
  const int64_t end = place(stop, stride > 0 ? high : low);
  Text text;
  List items;
  for (int64_t at = place(start, stride > 0 ? low : high); (end - at) * stride > 0; at += stride) {
    is_text ? text.push_back(object.text()[at]) : items.push_back(object.items()[at]);
  }
  return is_text ? Value(std::move(text)) : Value(std::move(items), object.kind());
}

bool apply_test(std::string_view name, const Value& value, const Arguments& arguments) {
  using enum Value::Kind;
  static const std::map<std::string_view, Value::Kind> kinds = {
      {"undefined", undefined}, {"none", none},     {"boolean", boolean}, {"integer", integer},
      {"float", real},          {"string", string}, {"mapping", dict},    {"callable", callable}};
  static const std::map<std::string_view, std::string_view> operators = {
      {"eq", "=="}, {"equalto", "=="}, {"==", "=="}, {"ne", "!="}, {"!=", "!="},
      {"lt", "<"},  {"le", "<="},      {"gt", ">"},  {"ge", ">="}, {"in", "in"}};
  const Value other = arguments.bind({"other"})[0];
  if (kinds.contains(name)) return value.is(kinds.at(name));
  if (operators.contains(name)) return apply_operator(operators.at(name), value, other).truth();
  if (name == "defined") return !value.is(undefined);
  if (name == "number") return value.is_number();
  if (name == "true" || name == "false") return value.is(boolean) && value == (name == "true");
  if (name == "odd" || name == "even") return (value.integer() % 2 != 0) == (name == "odd");
  if (name == "sameas" && other.kind() <= boolean) return value.is(other.kind()) && value == other;
  const bool iterates = value.is(undefined) || (value.kind() >= string && value.kind() <= dict);
  if (name == "iterable") return iterates;
  if (name == "sequence") return iterates && !value.is(generator);
  throw InputError("the test {} is not supported", name);
}

}  // namespace triax::model::jinja
