// Text with fields in braces, such as "Question: {goal}". Doubled braces stand for themselves.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace triax::corpus {

class Template {
 public:
  Template() = default;
  explicit Template(std::string_view text);  // throws an InputError that lacks the place

  const std::vector<std::string>& fields() const { return fields_; }  // in order, with repeats
  bool uses(std::string_view field) const;

  std::string fill(const std::function<std::string_view(const std::string& field)>& text_of) const;

 private:
  std::vector<std::string> literals_ = {""};  // before, between and after the fields
  std::vector<std::string> fields_;
};

}  // namespace triax::corpus
