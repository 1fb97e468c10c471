// [language]: keeps the documents whose main language is listed.
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text_tools.h"
#include "corpus/curate/filter.h"
#include "corpus/filters/language.h"

namespace triax::corpus::curate {

class LanguageFilter final : public Filter {
  std::string_view name() const override { return "language"; }

  void fields(FieldVisitor& visit) override {
    visit("keep", TomlText{fmt::to_string(fmt::join(keep_, " "))});
  }

  void validate(const Config& table, Recipe& recipe) override {
    require_library(has_cld2(), "CLD2", table, "leave out [language]");
    keep_ = recipe.languages;
    if (!table["keep"]) return;
    keep_.clear();
    for (const Config& code : table["keep"].list()) {
      keep_.push_back(ascii_lowered(code.text()));
      if (keep_.back() == unknown_language || is_language_code(keep_.back())) continue;
      code.refuse_value(R"(is not a language that CLD2 knows; use a code such as "en" or "zh")");
    }
    recipe.languages = keep_;
  }

  std::optional<Reason> apply(Document& document, const FilterContext& context) const override {
    const std::string_view language = detect_language(document.text);
    context.stats.tally("languages", language);
    if (std::ranges::count(keep_, language) > 0) return std::nullopt;
    return language == unknown_language ? "unknown_language" : "other_language";
  }

  std::vector<std::string> keep_;
};

template std::unique_ptr<Filter> make_filter<LanguageFilter>();

}  // namespace triax::corpus::curate
