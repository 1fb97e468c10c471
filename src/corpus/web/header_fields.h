// The "Name: value" lines that WARC records and HTTP messages share.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace triax::corpus {

// Without the spaces, tabs and line ends around it.
std::string_view trim_field(std::string_view text);

// With ASCII letters in lower case.
std::string fold_field(std::string_view text);

class HeaderFields {
 public:
  // Takes a field, or the continuation of a folded one. False if the line is neither.
  bool add_line(std::string_view line);

  // `name` is in lower case.
  std::vector<std::string_view> all(std::string_view name) const;
  std::string_view first(std::string_view name) const;  // empty if there is none

 private:
  std::vector<std::pair<std::string, std::string>> fields_;
};

}  // namespace triax::corpus
