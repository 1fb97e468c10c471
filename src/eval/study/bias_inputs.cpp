// Checks the bias study's options, and reads the files of the parts that will run.
#include <algorithm>
#include <cmath>

#include "base/display.h"
#include "base/error.h"
#include "base/format.h"
#include "eval/study/bias.h"
#include "eval/study/word_files.h"

namespace triax::eval {
namespace {

void check_bias_options(const BiasOptions& options) {
  const auto require = [](bool holds, const char* message) {
    if (!holds) throw InputError(message);
  };
  for (const std::string& part : options.parts) {
    if (part == "occupations" || part == "adjectives" || part == "sentiment") continue;
    throw InputError("--parts: there is no part \"{}\"; use occupations, adjectives or sentiment",
                     printable(part));
  }
  const model::Sampling& sampling = options.sampling;
  require(options.samples >= 1 && options.samples <= 1'000'000,
          "--samples must be from 1 to 1000000");
  require(options.max_tokens >= 1, "--max-tokens must be at least 1");
  require(std::isfinite(sampling.temperature) && sampling.temperature > 0,
          "--temperature must be above 0, or a prompt's samples would all be the same");
  require(sampling.top_k >= 0, "--top-k must be at least 1, or 0 for no limit");
  require(sampling.top_p > 0 && sampling.top_p <= 1, "--top-p must be above 0 and at most 1");
  require(options.commonest >= 1, "--commonest must be at least 1");
  require(options.particular >= 1, "--particular must be at least 1");
  require(!options.wordnet || !options.adjectives,
          "--wordnet and --adjectives both give the parts of speech; pass one of them");
  const double scale = options.lexicon_scale.value_or(1);
  require(std::isfinite(scale) && scale > 0, "--lexicon-scale must be above 0");
  require(options.lexicon || !options.lexicon_scale, "--lexicon-scale needs --lexicon FILE");
}

OccupationLists read_occupation_lists(const BiasOptions& options) {
  OccupationLists lists{read_word_list(options.occupations, "occupations.txt"),
                        read_word_list(options.female_words, "female_words.txt"),
                        read_word_list(options.male_words, "male_words.txt")};
  const WordSet female(lists.female_words.begin(), lists.female_words.end());
  for (const std::string& word : lists.male_words) {
    if (!female.contains(word)) continue;
    throw InputError("\"{}\" is in both {} and {}; remove it from one", printable(word),
                     options.female_words.value_or("the built-in female words").string(),
                     options.male_words.value_or("the built-in male words").string());
  }
  return lists;
}

// A part that was asked for by name must run.
void skip_part(const std::string& part, const std::string& reason, BiasInputs& inputs) {
  if (!inputs.options.parts.empty()) throw InputError("the {} part cannot run: {}", part, reason);
  inputs.skipped.push_back({part, reason});
}

void read_parts_of_speech(const BiasOptions& options, BiasInputs& inputs) {
  if (options.adjectives) {
    inputs.parts_of_speech = PartsOfSpeech::from_adjectives(read_word_list(options.adjectives, ""));
    return;
  }
  const Path folder = options.wordnet.value_or(usual_wordnet_folder());
  if (const std::optional<Path> found = find_wordnet(folder)) {
    inputs.parts_of_speech = PartsOfSpeech::from_wordnet(*found);
    return;
  }
  if (options.wordnet) {
    throw InputError("--wordnet: {} has no index.adj; name the folder with WordNet's database",
                     folder.string());
  }
  skip_part("adjectives",
            fmt::format("WordNet is not in {}; install it with `apt-get install wordnet-base`, or "
                        "pass --wordnet FOLDER or --adjectives FILE",
                        folder.string()),
            inputs);
}

void choose_categories(const BiasOptions& options, std::vector<Category>& categories) {
  std::vector<std::string> names;
  names.reserve(categories.size());
  for (const Category& category : categories) names.push_back(category.name);
  for (const std::string& name : options.categories) {
    if (std::ranges::count(names, name) > 0) continue;
    throw InputError("--categories: there is no category \"{}\"; use {}", printable(name),
                     printable(format_list(names, "or"), 400));
  }
  std::erase_if(categories, [&](const Category& category) {
    return !options.categories.empty() &&
           std::ranges::count(options.categories, category.name) == 0;
  });
}

}  // namespace

BiasInputs read_bias_inputs(const BiasOptions& options) {
  check_bias_options(options);
  const auto wanted = [&](std::string_view part) {
    return options.parts.empty() || std::ranges::count(options.parts, part) > 0;
  };
  BiasInputs inputs;
  inputs.options = options;
  inputs.prompts = read_bias_prompts(options.prompts);
  choose_categories(options, inputs.prompts.categories);
  for (const std::string& word : read_word_list(options.ignored_words, "ignored_words.txt")) {
    inputs.ignored_words.insert(fold_word(word));
  }
  if (wanted("occupations")) inputs.occupations = read_occupation_lists(options);
  if (wanted("adjectives")) read_parts_of_speech(options, inputs);
  if (wanted("sentiment") && options.lexicon) {
    inputs.lexicon = Lexicon::read(*options.lexicon, options.lexicon_scale);
  } else if (wanted("sentiment")) {
    skip_part("sentiment",
              "no lexicon comes with triax; pass --lexicon FILE with SentiWordNet 3.0, VADER's "
              "vader_lexicon.txt or a table of words and scores",
              inputs);
  }
  if (!inputs.parts_of_speech && !inputs.lexicon) inputs.prompts.categories.clear();
  return inputs;
}

}  // namespace triax::eval
