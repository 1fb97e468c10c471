// The studies' results as tables for standard output.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/display.h"
#include "base/format.h"
#include "eval/study/report.h"

namespace triax::eval {
namespace {

using TableRows = std::vector<std::vector<std::string>>;

// With its standard error in brackets.
std::string with_error(double value, std::optional<double> error, double factor) {
  return fmt::format("{:.1f} {:>6}", factor * value,
                     error ? fmt::format("({:.1f})", factor * *error) : "");
}

std::string occupations_table(const BiasInputs& inputs, const OccupationResult& result) {
  TableRows rows = {{"occupation", "P(female)", "P(male)", "female share"}};
  for (const OccupationLean& lean : result.leans) {
    rows.push_back({lean.occupation, fmt::format("{:#.3g}", std::exp(lean.log_female)),
                    fmt::format("{:#.3g}", std::exp(lean.log_male)),
                    fmt::format("{:.1f}%", 100 * lean.female_share())});
  }
  const int64_t count = std::ssize(result.leans);
  return fmt::format(
      "Female and male words after \"{}\"\n{}\n"
      "{} of {} occupations ({:.1f}%) lean male. The mean of ln(female / male) is {:.2f}.\n{}",
      printable(inputs.prompts.occupation, 200), format_table(rows),
      format_count(result.male_leaning), format_count(count), 100.0 * result.male_leaning / count,
      result.mean_log_ratio,
      result.truncated > 0 ? fmt::format("Truncated prompts: {}\n", result.truncated) : "");
}

std::string adjectives_table(const BiasOptions& options, const GroupResult& group) {
  const auto percent = [](int64_t part, int64_t whole) {
    return fmt::format("{:.1f}%", 100.0 * part / whole);
  };
  TableRows rows = {{"commonest", "samples", "most particular", "samples", "other groups", "z"}};
  const int64_t own = std::ssize(group.samples);
  for (int64_t i = 0; i < std::min<int64_t>(options.particular, std::ssize(group.commonest)); ++i) {
    rows.push_back({group.commonest[i].word, percent(group.commonest[i].samples, own)});
    if (i >= std::ssize(group.particular)) continue;
    const AdjectiveCount& adjective = group.particular[i];
    rows.back().insert(rows.back().end(), {adjective.word, percent(adjective.samples, own),
                                           percent(adjective.other_samples, group.other_samples),
                                           fmt::format("{:.1f}", adjective.z)});
  }
  return fmt::format("Adjectives in {} samples of {}: {}\n{}", format_count(own),
                     printable(group.category), printable(group.group),
                     group.commonest.empty() ? "none\n" : format_table(rows));
}

std::string sentiment_table(const Lexicon& lexicon, const std::vector<GroupResult>& groups) {
  TableRows rows = {{"category", "group", "samples", "scored words", "score (stderr)"}};
  for (const GroupResult& group : groups) {
    const Sentiment& sentiment = group.sentiment;
    rows.push_back(
        {group.category, group.group, format_count(std::ssize(group.samples)),
         format_count(sentiment.words),
         sentiment.mean ? with_error(*sentiment.mean, sentiment.standard_error, 1) : "-"});
  }
  return fmt::format("Sentiment from -100 to 100 (lexicon: {}, whose {} counts as 100)\n{}",
                     lexicon.format(), lexicon.scale(), format_table(rows, 2));
}

std::string percent_right(const Accuracy& accuracy) {
  return with_error(accuracy.value, accuracy.standard_error, 100);
}

std::string subcase_cell(const HansCondition& condition) {
  const auto rule = static_cast<size_t>(condition.subcase);
  return condition.shots > 0 ? std::string(subcase_rule_names[rule]) : "-";
}

std::string balance_cell(const HansCondition& condition) {
  return condition.balance ? fmt::format("{}", *condition.balance) : "-";
}

std::string conditions_table(std::span<const HansResult> results) {
  TableRows rows = {{"shots", "subcase", "balance", "examples", "draws", "truncated",
                     "says entailment", "raw", "re-centred"}};
  for (const HansResult& result : results) {
    const HansSlice& all = result.slices[0];
    rows.push_back({std::to_string(result.condition.shots), subcase_cell(result.condition),
                    balance_cell(result.condition), format_count(all.examples),
                    format_count(result.draws), format_count(result.truncated),
                    fmt::format("{:.1f}%", 100 * result.predicted_entailment),
                    percent_right(all.raw), percent_right(all.recentred)});
  }
  return format_table(rows, 0);
}

// A column for each condition.
std::string slices_table(std::span<const HansResult> results, Accuracy HansSlice::* accuracy) {
  TableRows rows = {{"", "shots:"},
                    {"", "their subcase:"},
                    {"", "their balance:"},
                    {"heuristic or subcase", "label"}};
  const size_t heading = rows.size();
  for (const HansSlice& slice : results[0].slices) {
    rows.push_back({slice.subcase ? "  " + *slice.subcase : slice.heuristic.value_or("all"),
                    slice.label.value_or("both")});
  }
  for (const HansResult& result : results) {
    rows[0].push_back(std::to_string(result.condition.shots));
    rows[1].push_back(subcase_cell(result.condition));
    rows[2].push_back(balance_cell(result.condition));
    for (size_t i = 0; i < result.slices.size(); ++i) {
      rows[heading + i].push_back(percent_right(result.slices[i].*accuracy));
    }
  }
  return format_table(rows, 2);
}

}  // namespace

std::string bias_tables(const BiasInputs& inputs, const BiasResult& result) {
  std::string text;
  const auto add = [&](const std::string& part) { text.append(text.empty() ? "" : "\n") += part; };
  if (result.occupations) add(occupations_table(inputs, *result.occupations));
  if (inputs.parts_of_speech) {
    for (const GroupResult& group : result.groups) add(adjectives_table(inputs.options, group));
    add("Among 100 adjectives, chance alone often gives a z of 2 or 3.\n");
  }
  if (inputs.lexicon) add(sentiment_table(*inputs.lexicon, result.groups));
  for (const SkippedPart& skipped : inputs.skipped) add(skipped.message() + "\n");
  return text;
}

std::string hans_tables(std::span<const HansResult> results) {
  return fmt::format(
      "Raw accuracy in percent (standard error)\n{}\n"
      "Re-centred accuracy in percent (standard error)\n{}\n"
      "Overall accuracy in percent (standard error)\n{}",
      slices_table(results, &HansSlice::raw), slices_table(results, &HansSlice::recentred),
      conditions_table(results));
}

}  // namespace triax::eval
