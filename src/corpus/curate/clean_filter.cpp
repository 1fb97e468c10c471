// [clean]: repairs text, and drops short documents.
#include <algorithm>

#include "base/text_tools.h"
#include "corpus/curate/filter.h"
#include "corpus/filters/language.h"
#include "corpus/filters/repair.h"

namespace triax::corpus::curate {

class CleanFilter final : public Filter {
  std::string_view name() const override { return "clean"; }

  void fields(FieldVisitor& visit) override {
    visit("repair", repair_);
    visit("min_length", min_length_, between(0, largest_count));
    visit("min_foreign_length", min_foreign_length_, between(0, largest_count));
    visit("min_javascript_length", min_javascript_length_, between(0, largest_count));
  }

  void validate(const Config& table, Recipe&) override {
    require_library(has_cld2() || min_foreign_length_ == 0, "CLD2", table,
                    "set clean.min_foreign_length = 0");
  }

  std::optional<Reason> apply(Document& document, const FilterContext& context) const override {
    std::string& text = document.text;
    const auto is_shorter = [&](int64_t characters) {
      return std::ssize(text) < 4 * characters && count_characters(text) < characters;
    };
    if (repair_ && repair_text(text)) context.stats.tally("changes", "repaired");
    if (strip(text).empty()) return "empty";
    if (is_shorter(min_length_)) return "short";
    if (is_shorter(min_javascript_length_) &&
        ascii_lowered(text).find("javascript") != std::string::npos) {
      return "short_javascript";
    }
    if (is_shorter(min_foreign_length_) &&
        std::ranges::count(context.recipe.languages, detect_language(text)) == 0) {
      return "short_foreign";
    }
    return std::nullopt;
  }

  bool repair_ = true;
  int64_t min_length_ = 0;  // these three are in characters
  int64_t min_foreign_length_ = 512;
  int64_t min_javascript_length_ = 256;
};

template std::unique_ptr<Filter> make_filter<CleanFilter>();

}  // namespace triax::corpus::curate
