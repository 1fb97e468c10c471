// [c4]: C4's rules, which remove lines that are not prose and then judge what is left.
#include <algorithm>

#include "base/text_tools.h"
#include "corpus/curate/filter.h"
#include "corpus/curate/rule_checker.h"
#include "corpus/filters/segmentation.h"

namespace triax::corpus::curate {

class C4Filter final : public Filter {
  static constexpr Reason lorem_ipsum = "lorem_ipsum";  // these two drop the whole document
  static constexpr Reason curly_bracket = "curly_bracket";

  std::string_view name() const override { return "c4"; }

  void fields(FieldVisitor& visit) override {
    visit("split_paragraph", by_lines_);
    visit("remove_citations", removes_citations_);
    visit("filter_no_terminal_punct", needs_stop_);
    visit("min_num_sentences", min_sentences_, between(-1, largest_count));
    visit("min_words_per_line", min_words_, between(-1, largest_count));
    visit("max_word_length", max_word_length_, between(-1, largest_count));
    visit("filter_lorem_ipsum", drops_lorem_ipsum_);
    visit("filter_javascript", drops_javascript_);
    visit("filter_curly_bracket", drops_brackets_);
    visit("filter_policy", drops_policies_);
  }

  std::optional<Reason> apply(Document& document, const FilterContext& context) const override {
    std::string kept;
    int64_t sentences = 0;
    for (const std::string_view raw : (by_lines_ ? split_lines : split_sentences)(document.text)) {
      std::string line(strip(raw));
      const std::optional<Reason> reason = judge(line);
      if (reason == lorem_ipsum || reason == curly_bracket) return reason;
      if (reason) {
        context.stats.tally("removed_lines", *reason);
        continue;
      }
      sentences += by_lines_ ? std::ssize(split_sentences(line)) : 1;
      kept.append(line) += by_lines_ ? '\n' : ' ';
    }
    RuleChecker check(document, context.stats);
    check.at_least("too_few_sentences", sentences, min_sentences_);
    if (check.first_failure()) return check.first_failure();
    if (strip(kept).empty()) return "empty";
    document.text = strip(kept);
    return std::nullopt;
  }

  // The reason to remove the line, whose citations go on the way.
  std::optional<Reason> judge(std::string& line) const {
    const Segments words = split_at_spaces(line);
    const auto is_long = [&](std::string_view word) {
      return std::ssize(word) > max_word_length_ && count_characters(word) > max_word_length_;
    };
    if (max_word_length_ >= 0 && std::ranges::any_of(words, is_long)) return "too_long_word";
    if (removes_citations_) line = without_citations(line);
    const bool has_stop = !line.empty() && line.find_last_of(".?!\"'") == line.size() - 1;
    if (needs_stop_ && (!has_stop || line.ends_with("..."))) return "no_terminal_punct";
    if (std::ssize(words) < min_words_) return "too_few_words";

    const std::string lowered = ascii_lowered(line);
    const auto has = [&](std::string_view part) { return lowered.find(part) != std::string::npos; };
    constexpr std::string_view policies[] = {"terms of use", "privacy policy", "cookie policy",
                                             "uses cookies", "use of cookies", "use cookies"};
    if (drops_lorem_ipsum_ && has("lorem ipsum")) return lorem_ipsum;
    if (drops_javascript_ && has("javascript")) return "javascript";
    if (drops_brackets_ && has("{")) return curly_bracket;
    if (drops_policies_ && std::ranges::any_of(policies, has)) return "policy";
    return std::nullopt;
  }

  static std::string without_citations(std::string_view line) {
    std::string kept;
    for (size_t open = 0; (open = line.find('[')) != std::string_view::npos;) {
      kept += line.substr(0, open);
      line.remove_prefix(open);
      const size_t close = line.find_first_of("[]", 1);
      const std::string_view inside = line.substr(1, close - 1);
      const bool is_citation = close != std::string_view::npos && line[close] == ']' &&
                               (inside == "edit" || inside == "citation needed" ||
                                inside.find_first_not_of("0123456789") == std::string_view::npos);
      if (!is_citation) kept += '[';
      line.remove_prefix(is_citation ? close + 1 : 1);
    }
    return kept += line;
  }

  bool by_lines_ = true;  // or else by sentences
  bool removes_citations_ = true;
  bool needs_stop_ = true;
  int64_t min_sentences_ = 5;  // -1 turns each of these three off
  int64_t min_words_ = 3;
  int64_t max_word_length_ = 1000;
  bool drops_lorem_ipsum_ = true;
  bool drops_javascript_ = true;
  bool drops_brackets_ = true;
  bool drops_policies_ = true;
};

template std::unique_ptr<Filter> make_filter<C4Filter>();

}  // namespace triax::corpus::curate
