// [gopher_quality]: Gopher's rules on the number and kind of a document's words and lines.
#include <algorithm>
#include <set>

#include "base/text_tools.h"
#include "corpus/curate/filter.h"
#include "corpus/curate/rule_checker.h"
#include "corpus/filters/segmentation.h"

namespace triax::corpus::curate {

class GopherQualityFilter final : public Filter {
  std::string_view name() const override { return "gopher_quality"; }

  void fields(FieldVisitor& visit) override {
    visit("min_doc_words", min_words_, between(0, largest_count));
    visit("max_doc_words", max_words_, between(0, largest_count));
    visit("min_avg_word_length", min_word_length_, at_least(0));
    visit("max_avg_word_length", max_word_length_, at_least(0));
    visit("max_symbol_word_ratio", max_symbols_, at_least(0));
    visit("max_bullet_lines_ratio", max_bullets_, between(0, 1));
    visit("max_ellipsis_lines_ratio", max_ellipses_, between(0, 1));
    visit("max_non_alpha_words_ratio", min_alphabetic_, between(0, 1));
    visit("min_stop_words", min_stop_words_, between(0, largest_count));
    visit("stop_words", stop_words_);
  }

  void validate(const Config&, Recipe&) override {
    stop_word_set_.insert(stop_words_.begin(), stop_words_.end());
  }

  std::optional<Reason> apply(Document& document, const FilterContext& context) const override {
    const std::string& text = document.text;
    const Segments words = split_words(text);
    RuleChecker check(document, context.stats);
    check_lengths(words, check);
    const auto per_word = [&](int64_t count) { return ratio(count, std::ssize(words)); };
    check.at_most("gopher_too_many_hashes", per_word(count_of("#", text)),
                  unless_zero(max_symbols_));
    check.at_most("gopher_too_many_ellipsis", per_word(count_of("...", text) + count_of("…", text)),
                  unless_zero(max_symbols_));
    check_lines(split_lines(text), check);
    check.at_least("gopher_below_alpha_threshold",
                   per_word(std::ranges::count_if(words, has_letter)),
                   unless_zero(min_alphabetic_));
    const auto is_used = [&](std::string_view word) {
      return std::ranges::find(words, word) != words.end();
    };
    check.at_least("gopher_enough_stop_words", std::ranges::count_if(stop_word_set_, is_used),
                   unless_zero(min_stop_words_));
    return check.first_failure();
  }

  static int64_t count_of(std::string_view part, std::string_view text) {
    int64_t count = 0;
    for (size_t at = text.find(part); at != std::string_view::npos; ++count) {
      at = text.find(part, at + part.size());
    }
    return count;
  }

  void check_lengths(const Segments& words, RuleChecker& check) const {
    int64_t count = 0;
    int64_t characters = 0;
    for (const std::string_view word : words) {
      if (is_all_punctuation(word)) continue;
      ++count;
      characters += count_characters(word);
    }
    check.at_least("gopher_short_doc", count, unless_zero(min_words_));
    check.at_most("gopher_long_doc", count, unless_zero(max_words_));
    if (count == 0) return;
    const double mean = ratio(characters, count);
    check.at_least("gopher_below_avg_threshold", mean, unless_zero(min_word_length_));
    check.at_most("gopher_above_avg_threshold", mean, unless_zero(max_word_length_));
  }

  void check_lines(const Segments& lines, RuleChecker& check) const {
    int64_t bullets = 0;
    int64_t ellipses = 0;
    for (std::string_view line : lines) {
      line = strip(line);
      bullets += line.starts_with("•") || line.starts_with('-');
      ellipses += line.ends_with("...") || line.ends_with("…");
    }
    check.at_most("gopher_too_many_bullets", ratio(bullets, std::ssize(lines)),
                  unless_zero(max_bullets_));
    check.at_most("gopher_too_many_end_ellipsis", ratio(ellipses, std::ssize(lines)),
                  unless_zero(max_ellipses_));
  }

  int64_t min_words_ = 50;
  int64_t max_words_ = 100'000;
  double min_word_length_ = 3;
  double max_word_length_ = 10;
  double max_symbols_ = 0.1;
  double max_bullets_ = 0.9;
  double max_ellipses_ = 0.3;
  double min_alphabetic_ = 0.8;  // despite its key
  int64_t min_stop_words_ = 2;
  std::vector<std::string> stop_words_ = {"the", "be", "to", "of", "and", "that", "have", "with"};
  std::set<std::string> stop_word_set_;
};

template std::unique_ptr<Filter> make_filter<GopherQualityFilter>();

}  // namespace triax::corpus::curate
