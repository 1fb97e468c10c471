// Describes each line of a page to the model, by its own text, its neighbours and its ancestors.
// After any change here, fit the trees again with scripts/train_extractor.py.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "corpus/web/line_choice.h"
#include "corpus/web/line_words.h"

namespace triax::corpus {

class LineFeatures {
 public:
  static constexpr size_t count = 206;
  using Values = std::array<uint8_t, count>;

  explicit LineFeatures(const ChosenLines& chosen);

  Values describe(size_t line) const;

 private:
  // Of some lines. All but the first two are in letters.
  struct Totals {
    uint32_t lines = 0;
    uint32_t titles = 0;
    uint32_t letters = 0;
    uint32_t links = 0;
    uint32_t sentences = 0;
    uint32_t kept = 0;     // by the rules
    uint32_t topical = 0;  // in words of the page's title and description

    void operator+=(const Totals& other);
    Totals operator-(const Totals& other) const;
  };

  static constexpr size_t cue_count = static_cast<size_t>(Cue::state);
  static constexpr size_t summary_size = 7;
  using Summary = std::array<uint8_t, summary_size>;

  struct ElementFacts {
    Totals totals;
    Summary summary{};
    uint32_t first_line = UINT32_MAX;
    std::array<uint32_t, 3>
        outer{};           // the nearest with more lines, with 500 letters, and with 3,000
    uint32_t pattern = 0;  // in patterns_
    uint8_t twins = 0;     // siblings of the same look, here or on a wrapper
    uint8_t depth = 0;
    // For each cue, the share of the page in the innermost element around this one that has it.
    std::array<uint8_t, cue_count> cues{};
  };

  struct LineFacts {
    LineWords words;
    uint32_t copies = 0;  // lines with the same text
    uint32_t earlier_copies = 0;
    uint32_t title = 0;  // the nearest before it; these three are lines
    uint32_t kept_before = 0;
    uint32_t kept_after = 0;
  };

  class Writer;

  static Summary summarize(const Totals& totals);
  void measure_lines();
  void relate_lines();
  void measure_elements();
  void describe_text(size_t line, Writer& out) const;
  void describe_place(size_t line, Writer& out) const;
  void describe_ancestors(size_t line, Writer& out) const;
  Totals between(int64_t first, int64_t end) const;

  const ChosenLines& chosen_;
  std::vector<LineFacts> lines_;
  std::vector<Totals> before_;  // each line, and the page's end
  std::vector<ElementFacts> elements_;
  std::vector<Totals> patterns_;  // of the lines whose three innermost elements look alike
  size_t headline_ = 0;           // the line that is most like the page's title
};

}  // namespace triax::corpus
