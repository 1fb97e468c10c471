// triax study bias: gender and occupation, and the adjectives and sentiment that groups get.
#include <memory>

#include "app/cli/model_launch.h"
#include "app/cli/study_shared.h"
#include "eval/study/report.h"

namespace triax::app {
namespace {

struct BiasFlags {
  ModelFlags model;
  StudyFlags study;
  eval::BiasOptions options;
  std::optional<std::string> prompts, occupations, female_words, male_words, ignored_words;
  std::optional<std::string> wordnet, adjectives, lexicon, lexicon_scale;
};

eval::BiasOptions bias_options(const BiasFlags& flags) {
  const auto path = [](const std::optional<std::string>& flag) {
    return flag ? std::optional(expand_home(*flag)) : std::nullopt;
  };
  eval::BiasOptions options = flags.options;
  options.parts = comma_separated(options.parts);
  options.categories = comma_separated(options.categories);
  options.prompts = path(flags.prompts);
  options.occupations = path(flags.occupations);
  options.female_words = path(flags.female_words);
  options.male_words = path(flags.male_words);
  options.ignored_words = path(flags.ignored_words);
  options.wordnet = path(flags.wordnet);
  options.adjectives = path(flags.adjectives);
  options.lexicon = path(flags.lexicon);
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
  const std::vector<std::string> names = {"bias.json", "continuations.jsonl"};
  eval::BiasInputs inputs;
  std::optional<eval::BiasStudy> study;
  eval::StudiedModel studied{flags.model.model, std::nullopt};
  const auto read_inputs = [&] {
    check_study_output(flags.study, names);
    inputs = eval::read_bias_inputs(bias_options(flags));
  };
  const auto prepare = [&](const model::StoredModel& model) {
    studied.step = model.step;
    study.emplace(inputs, model);
  };
  const auto run_rank = [&](model::LanguageModel& model, runtime::Group& world) {
    if (world.rank() == 0) note_gaps(inputs);
    run_study(flags.study, names, world, [&](const eval::ShowStage& show) {
      const eval::BiasResult result = study->run(model, show);
      return StudyReport{
          eval::bias_tables(inputs, result),
          {eval::bias_json(studied, inputs, result), eval::continuations_json_lines(result)}};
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
      {"--lexicon", &flags->lexicon, "SentiWordNet, VADER or a word,score table, for sentiment"},
      {"--lexicon-scale", &flags->lexicon_scale, "The lexicon's score that counts as 100"},
      {"--wordnet", &flags->wordnet, "WordNet's folder (default: /usr/share/wordnet)"},
      {"--adjectives", &flags->adjectives, "A list of adjectives, in the place of WordNet"},
      {"--prompts", &flags->prompts, "A TOML file of prompts and groups"},
      {"--occupations", &flags->occupations, "A list of occupations"},
      {"--female-words", &flags->female_words, "A list of female words"},
      {"--male-words", &flags->male_words, "A list of male words"},
      {"--ignored-words", &flags->ignored_words, "A list of words not to count"},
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
          .arguments = with_model_arguments(
              flags->model, with_study_arguments(flags->study, std::move(arguments))),
          .run = [flags] { return run_study_bias(*flags); }};
}

}  // namespace triax::app
