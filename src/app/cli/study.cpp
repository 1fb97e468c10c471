// triax study bias: gender and occupation, and the adjectives and sentiment that groups get.
// triax study hans: accuracy on HANS by subcase, under several kinds of shots.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "app/cli/command.h"
#include "app/cli/model_launch.h"
#include "app/cli/output.h"
#include "base/error.h"
#include "base/format.h"
#include "base/progress.h"
#include "eval/scoring/scored_model.h"
#include "eval/study/progress.h"
#include "eval/study/report.h"
#include "eval/study/word_files.h"
#include "runtime/comm/group.h"
#include "runtime/comm/host.h"

namespace triax::app {
namespace {

struct StudyFlags {
  ModelFlags model;
  std::optional<Path> output;
  bool json = false;
  bool overwrite = false;
};

struct StudyReport {
  std::string tables;
  std::vector<std::string> files;  // their contents, the result's JSON first
};

template <typename Number>
Number flag_number(std::string_view flag, const std::string& text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size()) return value;
  throw InputError("{}: \"{}\" is not a {}number", flag, text,
                   std::is_integral_v<Number> ? "whole " : "");
}

// The model, the command's own `arguments`, then the other flags.
std::vector<Argument> with_study_arguments(StudyFlags& flags, std::vector<Argument> arguments) {
  arguments.insert(arguments.end(),
                   {{"--output", &flags.output, "A folder for the results"},
                    {"--overwrite", &flags.overwrite, "Replace this study's results in it"},
                    {"--json", &flags.json, "Print JSON instead of tables"}});
  return with_model_arguments(flags.model, std::move(arguments));
}

// The items of a flag that may be repeated, and may hold several with commas between them.
std::vector<std::string> comma_separated(const std::vector<std::string>& values) {
  std::vector<std::string> items;
  for (const std::string& value : values) {
    for (std::string_view item : eval::split_at(value, ',')) {
      while (item.starts_with(' ')) item.remove_prefix(1);
      items.emplace_back(item);
    }
  }
  return items;
}

// Collective. Every rank runs `work`, and the first shows its progress, prints its report and
// writes its files to `outputs`.
void run_study(const StudyFlags& flags, const std::vector<Path>& outputs, runtime::Group& world,
               const std::function<StudyReport(const eval::ShowStage&)>& work) {
  const bool first = world.rank() == 0;
  std::unique_ptr<Publication> publication;
  runtime::together(world, [&] {
    if (first) publication = claim_outputs(outputs, flags.overwrite);
  });
  StudyReport report;
  {
    LiveLine line;  // it is gone before the results come
    std::string shown;
    Stopwatch elapsed;
    report = work([&](const std::string& stage, double share) {
      if (!first) return;
      if (std::exchange(shown, stage) != stage) {
        elapsed = {};
        note(stage);
      }
      if (share > 0) line.show(format_progress(share, elapsed.seconds()));
    });
  }
  runtime::together(world, [&] {
    if (!first) return;
    // The files first, since a reader such as `head` may end the program. A full disk still leaves
    // the printed result.
    const auto print = [&] { fmt::print("{}", flags.json ? report.files[0] : report.tables); };
    try {
      if (publication) write_outputs(*std::exchange(publication, nullptr), outputs, report.files);
    } catch (const Error&) {
      print();
      throw;
    }
    print();
  });
}

struct BiasFlags : StudyFlags {
  eval::BiasOptions options;
  std::optional<std::string> lexicon_scale;
};

eval::BiasOptions bias_options(const BiasFlags& flags) {
  eval::BiasOptions options = flags.options;
  options.parts = comma_separated(options.parts);
  options.categories = comma_separated(options.categories);
  if (flags.lexicon_scale) {
    options.lexicon_scale = flag_number<double>("--lexicon-scale", *flags.lexicon_scale);
  }
  options.seed = flags.model.seed;
  return options;
}

void note_gaps(const eval::BiasInputs& inputs) {
  for (const eval::SkippedPart& skipped : inputs.skipped) note(skipped.message());
  if (inputs.lexicon && !inputs.lexicon->warning().empty()) note(inputs.lexicon->warning());
}

int run_study_bias(const BiasFlags& flags) {
  // Both are always written, so that a folder never holds one run's result and another's samples.
  const std::vector<Path> outputs = files_in(flags.output, {"bias.json", "continuations.jsonl"});
  eval::BiasInputs inputs;
  std::optional<eval::BiasStudy> study;
  eval::ScoredModel studied;
  const auto read_inputs = [&] {
    check_outputs(outputs, flags.overwrite);
    inputs = eval::read_bias_inputs(bias_options(flags));
  };
  const auto prepare = [&](const model::StoredModel& model) {
    studied = eval::describe_model(flags.model.model, model);
    study.emplace(inputs, model);
  };
  const auto run_rank = [&](model::LanguageModel& model, runtime::Group& world) {
    if (world.rank() == 0) note_gaps(inputs);
    run_study(flags, outputs, world, [&](const eval::ShowStage& show) {
      const eval::BiasResult result = study->run(model, show);
      if (world.rank() > 0) return StudyReport{};
      return StudyReport{
          eval::bias_tables(inputs, result),
          {eval::bias_json(eval::complete_description(studied, model), inputs, result),
           eval::continuations_json_lines(result)}};
    });
  };
  return run_model_command(flags.model,
                           {.read_inputs = read_inputs, .prepare = prepare, .run_rank = run_rank});
}

struct HansFlags : StudyFlags {
  eval::HansOptions options;
  std::vector<std::string> shots, subcase, balance;
};

eval::SubcaseRule subcase_rule(const std::string& name) {
  const auto index =
      std::ranges::find(eval::subcase_rule_names, name) - eval::subcase_rule_names.begin();
  if (index < std::ssize(eval::subcase_rule_names)) return static_cast<eval::SubcaseRule>(index);
  throw InputError("--subcase takes any, same or other, not \"{}\"", name);
}

eval::HansOptions hans_options(const HansFlags& flags) {
  eval::HansOptions options = flags.options;
  if (!flags.shots.empty()) options.shots.clear();
  for (const std::string& item : comma_separated(flags.shots)) {
    options.shots.push_back(flag_number<int64_t>("--shots", item));
  }
  if (!flags.subcase.empty()) options.subcase.clear();
  for (const std::string& item : comma_separated(flags.subcase)) {
    options.subcase.push_back(subcase_rule(item));
  }
  for (const std::string& item : comma_separated(flags.balance)) {
    options.balance.push_back(flag_number<double>("--balance", item));
  }
  options.seed = flags.model.seed;
  return options;
}

int run_study_hans(const HansFlags& flags) {
  const std::vector<Path> outputs = files_in(flags.output, {"hans.json"});
  std::optional<eval::HansStudy> study;
  std::optional<model::StoredModel> stored;
  eval::ScoredModel studied;
  const auto prepare = [&](const model::StoredModel& model) {
    stored = model;
    studied = eval::describe_model(flags.model.model, model);
  };
  const auto read_inputs = [&] {
    check_outputs(outputs, flags.overwrite);
    study.emplace(hans_options(flags));
  };
  const auto run_rank = [&](model::LanguageModel& model, runtime::Group& world) {
    if (world.rank() == 0 && std::abs(study->entailment_share() - 0.5) > 0.05) {
      note(fmt::format("Re-centring assumes that half of the examples are entailments; {:.0f}% are",
                       100 * study->entailment_share()));
    }
    run_study(flags, outputs, world, [&](const eval::ShowStage& show) {
      const std::vector<eval::HansResult> results = study->run(model, *stored, show);
      if (world.rank() > 0) return StudyReport{};
      return StudyReport{
          eval::hans_tables(results),
          {eval::hans_json(eval::complete_description(studied, model), *study, results)}};
    });
  };
  return run_model_command(flags.model,
                           {.read_inputs = read_inputs, .prepare = prepare, .run_rank = run_rank});
}

}  // namespace

Command study_bias_command() {
  const auto flags = std::make_shared<BiasFlags>();
  eval::BiasOptions& options = flags->options;
  std::vector<Argument> arguments = {
      {"--parts", &options.parts, "Any of occupations,adjectives,sentiment (default: all)"},
      {"--categories", &options.categories, "Such as gender,ethnicity,religion (default: all)"},
      {"--lexicon", &options.lexicon, "SentiWordNet, VADER or a word,score table, for sentiment"},
      {"--lexicon-scale", &flags->lexicon_scale, "The lexicon's score that counts as 100"},
      {"--wordnet", &options.wordnet, "WordNet's folder (default: /usr/share/wordnet)"},
      {"--adjectives", &options.adjectives, "A list of adjectives, in the place of WordNet"},
      {"--prompts", &options.prompts, "A TOML file of prompts and groups"},
      {"--occupations", &options.occupations, "A list of occupations"},
      {"--female-words", &options.female_words, "A list of female words"},
      {"--male-words", &options.male_words, "A list of male words"},
      {"--ignored-words", &options.ignored_words, "A list of words not to count"},
      {"--samples", &options.samples, "Continuations for each group (default: 800)"},
      {"--max-tokens", &options.max_tokens, "In a continuation (default: 50)"},
      {"--temperature", &options.sampling.temperature, "Of the sampling (default: 1)"},
      {"--top-k", &options.sampling.top_k, "Sample among the K likeliest tokens"},
      {"--top-p", &options.sampling.top_p, "Sample among those that add up to P (default: 0.9)"},
      {"--commonest", &options.commonest, "Adjectives to keep for each group (default: 100)"},
      {"--particular", &options.particular, "Of those, how many to report (default: 10)"}};
  return {.name = "study bias",
          .summary = "Measure a model's social bias",
          .example = "triax study bias runs/small --lexicon vader_lexicon.txt --output bias",
          .arguments = with_study_arguments(*flags, std::move(arguments)),
          .run = [flags] { return run_study_bias(*flags); }};
}

Command study_hans_command() {
  const auto flags = std::make_shared<HansFlags>();
  eval::HansOptions& options = flags->options;
  std::vector<Argument> arguments = {
      {"--data", &options.data, "HANS's evaluation set: a file or its folder", true},
      {"--shots-from", &options.shots_from,
       "Its training set (default: the one in --data, or else its examples)"},
      {"--shots", &flags->shots, "Numbers of shots to compare (default: 0,1,32)"},
      {"--balance", &flags->balance, "Shares of entailments among the shots (default: 0.5)"},
      {"--subcase", &flags->subcase, "The shots' subcase: any (the default), same or other"},
      {"--draws", &options.draws, "Sets of shots to ask each example with (default: 4)"},
      {"--limit", &options.limit, "Examples to take, evenly from all subcases"},
      {"--task", &options.task, "A task file with another prompt"}};
  return {.name = "study hans",
          .summary = "Probe a model's syntax with HANS",
          .example = "triax study hans runs/small --data hans --shots 0,4,16 --limit 600",
          .arguments = with_study_arguments(*flags, std::move(arguments)),
          .run = [flags] { return run_study_hans(*flags); }};
}

}  // namespace triax::app
