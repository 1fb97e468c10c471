#include "corpus/web/header_fields.h"

#include <algorithm>

#include "corpus/web/ascii.h"

namespace triax::corpus {

std::string_view trim_field(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::string fold_field(std::string_view text) {
  std::string folded(text);
  for (char& letter : folded) letter = fold_ascii(letter);
  return folded;
}

bool HeaderFields::add_line(std::string_view line) {
  if (line.starts_with(' ') || line.starts_with('\t')) {
    if (fields_.empty()) return false;
    std::string& value = fields_.back().second;
    const std::string_view more = trim_field(line);
    if (!value.empty() && !more.empty()) value += ' ';
    value += more;
    return true;
  }
  const size_t colon = line.find(':');
  if (colon == std::string_view::npos) return false;
  fields_.emplace_back(fold_field(trim_field(line.substr(0, colon))),
                       trim_field(line.substr(colon + 1)));
  return true;
}

std::vector<std::string_view> HeaderFields::all(std::string_view name) const {
  std::vector<std::string_view> values;
  for (const auto& [key, value] : fields_) {
    if (key == name) values.emplace_back(value);
  }
  return values;
}

std::string_view HeaderFields::first(std::string_view name) const {
  for (const auto& [key, value] : fields_) {
    if (key == name) return value;
  }
  return {};
}

}  // namespace triax::corpus
