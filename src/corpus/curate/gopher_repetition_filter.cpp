// [gopher_repetition]: Gopher's rules on repeated paragraphs, lines and n-grams.
#include <fmt/core.h>

#include <cmath>

#include "base/text_tools.h"
#include "corpus/curate/filter.h"
#include "corpus/curate/rule_checker.h"
#include "corpus/filters/ngram_repeats.h"

namespace triax::corpus::curate {

class GopherRepetitionFilter final : public Filter {
  struct NgramRules {
    std::vector<std::array<double, 2>> limits;  // n, and a share of the characters
    std::vector<std::string> reasons;
  };

  std::string_view name() const override { return "gopher_repetition"; }

  void fields(FieldVisitor& visit) override {
    visit("dup_para_frac", max_paragraphs_, between(0, 1));
    visit("dup_para_char_frac", max_paragraph_characters_, between(0, 1));
    visit("dup_line_frac", max_lines_, between(0, 1));
    visit("dup_line_char_frac", max_line_characters_, between(0, 1));
    visit("top_n_grams", commonest_.limits, between(0, 64));
    visit("dup_n_grams", repeated_.limits, between(0, 64));
  }

  void validate(const Config& table, Recipe&) override {
    name_rules(table["top_n_grams"], "top_{}_gram", commonest_);
    name_rules(table["dup_n_grams"], "duplicated_{}_n_grams", repeated_);
  }

  static void name_rules(const Config& given, std::string_view pattern, NgramRules& rules) {
    for (const auto& [n, share] : rules.limits) {
      if (n < 1 || n != std::floor(n) || share > 1) {
        given.refuse_value(
            "must have pairs of a whole number of words and a share, such as [2, 0.2]");
      }
      rules.reasons.push_back(fmt::format(fmt::runtime(pattern), static_cast<int>(n)));
    }
  }

  std::optional<Reason> apply(Document& document, const FilterContext& context) const override {
    const int64_t length = count_characters(document.text);
    RuleChecker check(document, context.stats);

    const Segments paragraphs = split_at_line_feeds(strip(document.text), 2);
    Repeats repeats = find_repeats(paragraphs);
    check.at_most("dup_para_frac", ratio(repeats.count, std::ssize(paragraphs)),
                  unless_zero(max_paragraphs_));
    check.at_most("dup_para_char_frac", ratio(repeats.characters, length),
                  unless_zero(max_paragraph_characters_));

    const Segments lines = split_at_line_feeds(document.text, 1);
    repeats = find_repeats(lines);
    check.at_most("dup_line_frac", ratio(repeats.count, std::ssize(lines)),
                  unless_zero(max_lines_));
    check.at_most("dup_line_char_frac", ratio(repeats.characters, length),
                  unless_zero(max_line_characters_));

    NgramRepeats ngrams(split_words(document.text));
    for (size_t i = 0; const auto& [n, share] : commonest_.limits) {
      check.at_most(commonest_.reasons[i++], ratio(ngrams.commonest(n), length),
                    unless_zero(share));
    }
    for (size_t i = 0; const auto& [n, share] : repeated_.limits) {
      check.at_most(repeated_.reasons[i++], ratio(ngrams.repeated(n), length), unless_zero(share));
    }
    return check.first_failure();
  }

  double max_paragraphs_ = 0.3;
  double max_paragraph_characters_ = 0.2;
  double max_lines_ = 0.3;
  double max_line_characters_ = 0.2;
  NgramRules commonest_{{{2, 0.2}, {3, 0.18}, {4, 0.16}}};
  NgramRules repeated_{{{5, 0.15}, {6, 0.14}, {7, 0.13}, {8, 0.12}, {9, 0.11}, {10, 0.1}}};
};

template std::unique_ptr<Filter> make_filter<GopherRepetitionFilter>();

}  // namespace triax::corpus::curate
