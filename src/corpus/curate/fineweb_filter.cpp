// [fineweb]: FineWeb's own rules, against lists and text that is not in sentences.
#include <algorithm>

#include "base/text_tools.h"
#include "corpus/curate/filter.h"
#include "corpus/curate/rule_checker.h"
#include "corpus/filters/segmentation.h"

namespace triax::corpus::curate {

class FineWebFilter final : public Filter {
  std::string_view name() const override { return "fineweb"; }

  void fields(FieldVisitor& visit) override {
    visit("line_punct_thr", min_stopped_lines_, between(0, 1));
    visit("line_punct_exclude_zero", spares_stopless_);
    visit("stop_chars", stops_);
    visit("short_line_thr", max_short_lines_, between(0, 1));
    visit("short_line_length", short_line_, between(0, largest_count));
    visit("char_duplicates_ratio", max_repeated_, between(0, 1));
    visit("new_line_ratio", max_lines_per_word_, at_least(0));
  }

  std::optional<Reason> apply(Document& document, const FilterContext& context) const override {
    const std::string& text = document.text;
    Segments lines = split_at_line_feeds(text, 1);
    std::erase_if(lines, [](std::string_view line) { return strip(line).empty(); });
    const auto share_of_lines = [&](const auto& holds) {
      return ratio(std::ranges::count_if(lines, holds), std::ssize(lines));
    };
    RuleChecker check(document, context.stats);

    const double stopped = share_of_lines([&](std::string_view line) { return has_stop(line); });
    if (stopped > 0 || !spares_stopless_)
      check.at_least("line_punct_ratio", stopped, min_stopped_lines_);
    const auto is_short = [&](std::string_view line) {
      return count_characters(line) <= short_line_;
    };
    check.at_most("short_line_ratio", share_of_lines(is_short), max_short_lines_);
    const int64_t line_feeds = std::ranges::count(text, '\n');
    check.at_most("char_dup_ratio",
                  ratio(find_repeats(lines).characters, count_characters(text) - line_feeds),
                  max_repeated_);
    check.at_most("list_ratio", ratio(line_feeds, std::ssize(split_words(text))),
                  max_lines_per_word_);
    return check.first_failure();
  }

  bool has_stop(std::string_view line) const {
    if (stops_.empty()) return ends_with_sentence_stop(line);
    return std::ranges::any_of(stops_,
                               [&](const std::string& stop) { return line.ends_with(stop); });
  }

  double min_stopped_lines_ = 0.12;
  bool spares_stopless_ = false;
  std::vector<std::string> stops_;
  double max_short_lines_ = 0.67;
  int64_t short_line_ = 30;
  double max_repeated_ = 0.01;
  double max_lines_per_word_ = 0.3;
};

template std::unique_ptr<Filter> make_filter<FineWebFilter>();

}  // namespace triax::corpus::curate
