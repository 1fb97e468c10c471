// The methods of strings and dicts, and the global functions.
#include <unicode/uchar.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "base/error.h"
#include "model/jinja/builtins.h"

namespace triax::model::jinja {
namespace {

Text stripped(TextView text, std::string_view name, const Value& letters) {
  const auto goes = [&](char32_t letter) {
    return letters.is_missing() ? is_space(letter)
                                : find_text(letters.text(), {&letter, 1}) != TextView::npos;
  };
  while (name != "rstrip" && !text.empty() && goes(text.front())) text.remove_prefix(1);
  while (name != "lstrip" && !text.empty() && goes(text.back())) text.remove_suffix(1);
  return Text(text);
}

List split_at_spaces(TextView text, int64_t cuts) {
  List parts;
  for (; true; --cuts) {
    text.remove_prefix(std::ranges::find_if_not(text, is_space) - text.begin());
    if (text.empty()) return parts;
    const size_t end =
        cuts == 0 ? text.size() : std::ranges::find_if(text, is_space) - text.begin();
    parts.emplace_back(Text(text.substr(0, end)));
    text.remove_prefix(end);
  }
}

List split(TextView text, const Value& separator, const Value& most) {
  int64_t cuts = most.is_missing() ? -1 : std::max<int64_t>(most.integer(), -1);
  if (separator.is_missing()) return split_at_spaces(text, cuts);
  if (!separator.truth()) throw InputError("an empty separator is not supported");
  List parts;
  for (size_t at = 0; cuts != 0 && (at = find_text(text, separator.text())) != TextView::npos;
       --cuts) {
    parts.emplace_back(Text(text.substr(0, at)));
    text.remove_prefix(at + separator.length());
  }
  parts.emplace_back(Text(text));
  return parts;
}

Text join_texts(const List& parts, TextView separator) {
  Text text;
  for (const Value& part : parts) {
    if (&part != parts.data()) append(text, separator);
    append(text, part.text());
  }
  return text;
}

Text with_case(Text text, std::string_view name) {
  bool starts_word = true;
  for (char32_t& letter : text) {
    const auto code = static_cast<UChar32>(code_of(letter));
    const bool raises = name == "upper" || (name != "lower" && starts_word);
    letter = recoded(letter, raises ? u_toupper(code) : u_tolower(code));
    starts_word = name == "title" && !u_hasBinaryProperty(code, UCHAR_CASED);
  }
  return text;
}

bool has_affix(TextView text, bool at_start, const Value& affixes) {
  return std::ranges::any_of(
      affixes.has_items() ? affixes.elements() : List{affixes}, [&](const Value& affix) {
        StepLimit::spend(affix.length());
        return at_start ? text.starts_with(affix.text()) : text.ends_with(affix.text());
      });
}

Value call_string_method(std::string_view name, const Text& text, const Arguments& arguments) {
  if (name == "startswith" || name == "endswith") {
    return has_affix(text, name == "startswith", arguments.bind({"affix"})[0]);
  }
  StepLimit::spend(text.size());
  if (name == "strip" || name == "lstrip" || name == "rstrip") {
    return stripped(text, name, arguments.bind({"chars"})[0]);
  }
  if (name == "split") {
    const List given = arguments.bind({"sep", "maxsplit"});
    return split(text, given[0], given[1]);
  }
  if (name == "replace") {
    const List given = arguments.bind({"old", "new", "count"});
    return join_texts(split(text, given[0].text(), given[2]), given[1].text());
  }
  if (name == "join") return join_texts(arguments.bind({"items"})[0].elements(), text);
  if (name == "find")
    return static_cast<int64_t>(find_text(text, arguments.bind({"sub"})[0].text()));
  if (name == "upper" || name == "lower" || name == "capitalize" || name == "title") {
    return with_case(text, name);
  }
  throw InputError("the method {} of a string is not supported", name);
}

List range_of(const List& bounds) {
  constexpr size_t longest = 100'000;  // as in Jinja's sandbox
  const bool has_start = !bounds[1].is_missing();
  const Value step = bounds[2].is_missing() ? Value(int64_t{1}) : bounds[2];
  const int64_t stop = bounds[has_start ? 1 : 0].integer();
  List items;
  for (Value at = has_start ? bounds[0].integer() : 0;
       step.integer() < 0 ? at.integer() > stop : at.integer() < stop;
       at = apply_operator("+", at, step)) {
    if (items.size() == longest) throw InputError("a range is longer than the limit of 100,000");
    items.push_back(at);
  }
  return items;
}

Text time_now(const std::string& format) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 256> bytes{};
  StepLimit::spend(format.size() + bytes.size());
  return to_text({bytes.data(), std::strftime(bytes.data(), bytes.size(), format.c_str(), &local)});
}

}  // namespace

Value call_method(std::string_view name, const Value& object, const Arguments& arguments) {
  if (object.is(Value::Kind::string)) return call_string_method(name, object.text(), arguments);
  if (object.is(Value::Kind::dict) && name == "get") {
    const List given = arguments.bind({"key", "default"});
    if (const Value* found = find_entry(object.entries(), given[0])) return *found;
    return arguments.positional.size() > 1 ? given[1] : nullptr;
  }
  if (!object.is(Value::Kind::dict) || (name != "items" && name != "keys" && name != "values")) {
    throw InputError("the method {} of {} is not supported", name, object.type_name());
  }
  List items;
  for (const auto& [key, value] : object.entries()) {
    items.push_back(name == "items"  ? Value({key, value}, Value::Kind::tuple)
                    : name == "keys" ? key
                                     : value);
  }
  return items;
}

Value call_function(std::string_view name, const Arguments& arguments) {
  if (name == "range") return range_of(arguments.bind({"start", "stop", "step"}));
  if (name == "strftime_now") return time_now(to_utf8(arguments.bind({"format"})[0].text()));
  if (name == "raise_exception") {
    throw InputError("it says: {:.1000}", to_utf8(printed(arguments.bind({"message"})[0])));
  }
  if (name != "dict") throw InputError("the function {} is not supported", name);
  Dict entries = arguments.positional.empty() ? Dict() : arguments.positional[0].entries();
  for (const auto& [key, value] : arguments.named) set_entry(entries, key, value);
  return entries;
}

}  // namespace triax::model::jinja
