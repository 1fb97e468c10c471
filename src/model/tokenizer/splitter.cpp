#include "model/tokenizer/splitter.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"

namespace triax::model {

void check_piece_length(std::string_view piece) {
  if (std::ssize(piece) <= max_piece_bytes) return;
  throw InputError("the text has a word or run of {}, and the limit is {}; break it into lines",
                   format_bytes(std::ssize(piece)), format_bytes(max_piece_bytes));
}

Splitter::Splitter(const SplitRules& rules)
    : add_prefix_space_(rules.add_prefix_space), gpt2_pattern_(rules.gpt2_pattern) {
  for (const SplitStep& step : rules.steps) steps_.emplace_back(Pattern(step.pattern), step.keep);
}

template <typename Split>
void Splitter::refine(std::string_view text, const Split& split) {
  std::swap(ends_, coarse_ends_);
  ends_.clear();
  uint32_t begin = 0;
  for (const uint32_t end : coarse_ends_) {
    split(text.substr(begin, end - begin), begin, ends_);
    begin = end;
  }
}

Pieces Splitter::split(std::string_view text) {
  if (text.empty()) return {};
  ends_.clear();
  if (steps_.empty() && !add_prefix_space_ && gpt2_pattern_) {
    split_as_gpt2(text, 0, ends_);
    return {text, ends_};
  }
  ends_.push_back(text.size());
  for (auto& step : steps_) {
    if (step.second != SplitStep::Keep::all) {
      text = filter(text, step.first, step.second == SplitStep::Keep::matches);
      continue;
    }
    refine(text, [&](std::string_view piece, uint32_t offset, std::vector<uint32_t>& ends) {
      step.first.split(piece, offset, ends);
    });
  }
  if (add_prefix_space_) text = add_prefix_spaces(text);
  if (gpt2_pattern_) refine(text, split_as_gpt2);
  return {text, ends_};
}

std::string_view Splitter::filter(std::string_view text, Pattern& pattern, bool keeps_matches) {
  std::string kept;  // `text` may lie in kept_
  refine(text, [&](std::string_view piece, uint32_t, std::vector<uint32_t>& ends) {
    pattern.filter(piece, keeps_matches, kept, ends);
  });
  kept_ = std::move(kept);
  return kept_;
}

std::string_view Splitter::add_prefix_spaces(std::string_view text) {
  spaced_.clear();
  uint32_t begin = 0;
  for (uint32_t& end : ends_) {
    if (text[begin] != ' ') spaced_ += ' ';
    spaced_ += text.substr(begin, end - begin);
    begin = end;
    end = spaced_.size();
  }
  return spaced_;
}

bool is_word_pattern(std::string_view pattern) {
  return pattern == gpt2_pattern_source || pattern == llama3_pattern_source ||
         pattern == qwen2_pattern_source;
}

bool splits_after_words(const SplitRules& rules) {
  bool splits = rules.gpt2_pattern;
  for (const auto& [pattern, keep] : rules.steps) {
    if (keep != SplitStep::Keep::all) return false;
    if (pattern == R"(\p{N})" || pattern == R"(\p{N}+)") continue;
    if (!is_word_pattern(pattern)) return false;
    splits = true;
  }
  return splits;
}

}  // namespace triax::model
