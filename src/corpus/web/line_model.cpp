#include "corpus/web/line_model.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>

#include "base/arithmetic.h"
#include "corpus/web/line_features.h"

namespace triax::corpus {
namespace {

constexpr int tree_depth = 6;
constexpr double score_units = 512;

// All nodes of a level ask the same question, so that vectors can take many lines down at once.
struct ObliviousTree {
  uint8_t features[tree_depth];
  uint8_t thresholds[tree_depth];   // a larger value sets the level's bit of the leaf's index
  int16_t leaves[1 << tree_depth];  // they add up to the log-odds of main text, times score_units
};

constexpr ObliviousTree trees[] = {
#include "corpus/web/line_trees.inc"
};

constexpr size_t lanes = 16;

// A feature of several lines. It is less 128, since SSE2 compares only signed bytes.
using Lanes = int8_t __attribute__((vector_size(lanes)));

// `values` is [group of lines, feature]. One tree at a time stays in the cache.
std::vector<int32_t> run_trees(const std::vector<std::array<Lanes, LineFeatures::count>>& values) {
  std::vector<int32_t> sums(values.size() * lanes);
  std::vector<uint8_t> leaves(sums.size());
  for (const ObliviousTree& tree : trees) {
    std::array<Lanes, tree_depth> thresholds{};
    for (int level = 0; level < tree_depth; ++level)
      thresholds[level] += static_cast<int8_t>(tree.thresholds[level] - 128);
    for (size_t group = 0; group < values.size(); ++group) {
      Lanes leaf{};
      for (int level = tree_depth - 1; level >= 0; --level) {
        leaf =
            leaf + leaf - (values[group][tree.features[level]] > thresholds[level]);  // true is -1
      }
      std::memcpy(&leaves[group * lanes], &leaf, lanes);
    }
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += tree.leaves[leaves[i]];
  }
  return sums;
}

std::vector<size_t> judged_lines(const ChosenLines& chosen) {
  std::vector<size_t> judged;
  for (size_t line = 0; line < chosen.lines.size(); ++line) {
    if (!chosen.is_plain_boilerplate(line)) judged.push_back(line);
  }
  return judged;
}

// That each line is main text.
std::vector<double> find_probabilities(const ChosenLines& chosen) {
  const std::vector<size_t> judged = judged_lines(chosen);
  const LineFeatures features(chosen);
  std::vector<std::array<Lanes, LineFeatures::count>> groups(ceil_div(std::ssize(judged), lanes));
  for (size_t i = 0; i < judged.size(); ++i) {
    const LineFeatures::Values values = features.describe(judged[i]);
    auto* column = reinterpret_cast<uint8_t*>(&groups[i / lanes]) + i % lanes;
    for (size_t feature = 0; feature < values.size(); ++feature)
      column[feature * lanes] = values[feature] ^ 128;
  }
  const std::vector<int32_t> sums = run_trees(groups);
  std::vector<double> probabilities(chosen.lines.size());
  for (size_t i = 0; i < judged.size(); ++i)
    probabilities[judged[i]] = 1 / (1 + std::exp(-sums[i] / score_units));
  return probabilities;
}

// Lines that are kept or dropped together.
struct TextBlock {
  size_t end = 0;  // the line after it
  double letters = 0;
  double right = 0;  // the letters that are expected to be main text
};

// A block raises the page's expected F1 if its probability is over half of that. So a page that is
// hard to judge keeps more.
double least_probability(const std::vector<TextBlock>& blocks) {
  double found = 0;
  double sizes = 0;
  for (const TextBlock& block : blocks) {
    const bool is_likely = block.right > 0.45 * block.letters;
    found += is_likely ? block.right : 0;
    sizes += block.right + (is_likely ? block.letters : 0);
  }
  return std::max(found / (sizes + 1), 0.1);
}

// A short line such as a figure or a step weighs little in a score, but its loss changes the text.
// So what the rules keep between two kept lines stays, unless it has links.
void fill_gaps(const ChosenLines& chosen, std::vector<bool>& kept) {
  std::optional<size_t> last;
  for (size_t line = 0; line < kept.size(); ++line) {
    if (!chosen.kept[line]) last.reset();
    if (!chosen.kept[line] || !kept[line]) continue;
    for (size_t i = last.value_or(line) + 1; i < line; ++i)
      kept[i] = chosen.lines[i].link_length == 0;
    last = line;
  }
}

}  // namespace

bool suits_line_model(const ChosenLines& chosen) {
  constexpr size_t fewest_lines = 32;
  constexpr size_t most_parts = 20'000;
  return std::max(chosen.page.elements.size(), chosen.lines.size()) <= most_parts &&
         judged_lines(chosen).size() >= fewest_lines;
}

bool continues_block(const ChosenLines& chosen, size_t line) {
  const Run& first = chosen.lines[line].runs.front();
  const Run& before = chosen.lines[line - 1].runs.back();
  // A hidden row may lie within a table that is shown.
  return ((first.is_in_table && before.is_in_table) || (first.is_code && before.is_code)) &&
         chosen.region[first.element].aside == chosen.region[before.element].aside;
}

void choose_by_model(ChosenLines& chosen) {
  const std::vector<double> probabilities = find_probabilities(chosen);
  std::vector<TextBlock> blocks;
  for (size_t i = 0; i < chosen.lines.size(); ++i) {
    if (i == 0 || !continues_block(chosen, i)) blocks.emplace_back();
    const double letters = chosen.lines[i].length;
    blocks.back().end = i + 1;
    blocks.back().letters += letters;
    blocks.back().right += letters * probabilities[i];
  }
  const double least = least_probability(blocks);
  std::vector<bool> kept;
  for (const TextBlock& block : blocks) kept.resize(block.end, block.right > least * block.letters);
  fill_gaps(chosen, kept);
  if (std::ranges::count(kept, true) > 0) chosen.kept = std::move(kept);
}

}  // namespace triax::corpus
