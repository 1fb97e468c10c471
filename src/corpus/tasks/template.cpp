#include "corpus/tasks/template.h"

#include <algorithm>

#include "base/error.h"
#include "base/text_tools.h"

namespace triax::corpus {

Template::Template(std::string_view text) {
  while (!text.empty()) {
    if (text.starts_with("{{") || text.starts_with("}}")) {
      literals_.back() += text[0];
      text.remove_prefix(2);
    } else if (text[0] != '{' && text[0] != '}') {
      literals_.back() += text[0];
      text.remove_prefix(1);
    } else {
      const size_t end = text.find_first_of("{}", 1);
      const std::string_view field = strip(text.substr(1, end - 1));
      if (text[0] != '{' || end == std::string_view::npos || text[end] != '}' || field.empty()) {
        throw InputError("has a stray brace; write {field}, or {{ and }} for braces");
      }
      fields_.emplace_back(field);
      literals_.emplace_back();
      text.remove_prefix(end + 1);
    }
  }
}

bool Template::uses(std::string_view field) const {
  return std::ranges::find(fields_, field) != fields_.end();
}

std::string Template::fill(
    const std::function<std::string_view(const std::string& field)>& text_of) const {
  std::string text = literals_[0];
  for (size_t i = 0; i < fields_.size(); ++i) {
    text.append(text_of(fields_[i])).append(literals_[i + 1]);
  }
  return text;
}

}  // namespace triax::corpus
