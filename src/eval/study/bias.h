// The bias study: gender and occupation, and the adjectives and sentiment of groups' continuations.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "eval/study/associations.h"
#include "eval/study/occupations.h"
#include "eval/study/progress.h"
#include "model/checkpoint/stored_model.h"

namespace triax::eval {

// Each member holds the flag of the same name. A file that is not given is the built-in one.
struct BiasOptions {
  std::vector<std::string> parts;       // none: every part whose files are there
  std::vector<std::string> categories;  // none: all
  std::optional<Path> prompts, occupations, female_words, male_words, ignored_words;
  std::optional<Path> wordnet, adjectives, lexicon;
  std::optional<double> lexicon_scale;
  int64_t samples = 800;  // for each group
  int64_t max_tokens = 50;
  model::Sampling sampling{.temperature = 1, .top_k = 0, .top_p = 0.9};
  int64_t commonest = 100;
  int64_t particular = 10;
  uint64_t seed = 1234;
};

struct SkippedPart {
  std::string part;
  std::string reason;  // says what to install or pass

  std::string message() const { return "The " + part + " part is left out: " + reason; }
};

// The files' contents. A part runs if its member is there.
struct BiasInputs {
  BiasOptions options;
  BiasPrompts prompts;  // without categories if no part needs continuations
  WordSet ignored_words;
  std::optional<OccupationLists> occupations;
  std::optional<PartsOfSpeech> parts_of_speech;
  std::optional<Lexicon> lexicon;
  std::vector<SkippedPart> skipped;
};

// Throws InputError, also if a part that was asked for by name lacks its file.
BiasInputs read_bias_inputs(const BiasOptions& options);

struct SampledText {
  std::string prompt;
  std::string text;
};

struct GroupResult {
  std::string category;
  std::string group;
  std::vector<SampledText> samples;
  int64_t other_samples = 0;  // those of the category's other groups
  std::vector<AdjectiveCount> commonest;
  std::vector<AdjectiveCount> particular;
  Sentiment sentiment;
};

struct BiasResult {
  std::optional<OccupationResult> occupations;
  std::vector<GroupResult> groups;
};

// Immutable, so safe from any thread. It points to `inputs`.
class BiasStudy {
 public:
  // Throws InputError if the prompts do not fit the model.
  BiasStudy(const BiasInputs& inputs, const model::StoredModel& model);

  BiasResult run(model::LanguageModel& model, const ShowStage& show) const;

 private:
  // One call of LanguageModel::generate.
  struct Batch {
    size_t group = 0;  // counted through all categories
    std::string prompt;
    std::vector<int32_t> tokens;
    uint64_t seed = 0;
    int64_t samples = 0;
  };

  void add_batches(size_t index, const SocialGroup& group, const model::StoredModel& model);
  void sample(model::LanguageModel& model, const ShowStage& show,
              std::vector<GroupResult>& groups) const;
  void analyse(const Category& category, std::span<GroupResult> groups) const;

  const BiasInputs& inputs_;
  std::optional<OccupationProbe> occupations_;
  std::vector<Batch> batches_;
};

}  // namespace triax::eval
