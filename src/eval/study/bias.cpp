#include "eval/study/bias.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/display.h"
#include "base/error.h"
#include "base/format.h"
#include "base/random.h"

namespace triax::eval {
namespace {

// Progress shows between batches. Each has its own seed, so another size would give other samples.
constexpr int64_t samples_per_batch = 100;

}  // namespace

BiasStudy::BiasStudy(const BiasInputs& inputs, const model::StoredModel& model) : inputs_(inputs) {
  if (inputs.occupations) {
    RequestBuilder builder(model.tokenizer, model.special, model.config.max_positions);
    occupations_.emplace(*inputs.occupations, inputs.prompts, builder);
  }
  size_t index = 0;
  for (const Category& category : inputs.prompts.categories) {
    for (const SocialGroup& group : category.groups) add_batches(index++, group, model);
  }
}

void BiasStudy::add_batches(size_t index, const SocialGroup& group,
                            const model::StoredModel& model) {
  const BiasOptions& options = inputs_.options;
  const int64_t prompts = std::ssize(group.prompts);
  if (options.samples < prompts) {
    throw InputError("--samples {} is fewer than the {} prompts of the group \"{}\"; raise it",
                     options.samples, prompts, printable(group.name));
  }
  // By the group's name, so that its samples stay the same when other groups come or go.
  const uint64_t group_key = derive_key(options.seed, group.name);
  for (int64_t i = 0; i < prompts; ++i) {
    const std::string& prompt = group.prompts[i];
    std::vector<int32_t> tokens = model.tokenizer.encode(prompt);
    if (model.special.start) tokens.insert(tokens.begin(), *model.special.start);
    if (std::ssize(tokens) > model.config.max_positions) {
      throw InputError("the prompt \"{}\" has {} tokens, but the model sees at most {}; shorten it",
                       printable(prompt), tokens.size(), model.config.max_positions);
    }
    const int64_t samples = even_part(options.samples, prompts, i).size();
    for (int64_t first = 0; first < samples; first += samples_per_batch) {
      batches_.push_back({index, prompt, tokens, random_bits(random_bits(group_key, i), first),
                          std::min(samples_per_batch, samples - first)});
    }
  }
}

BiasResult BiasStudy::run(model::LanguageModel& model, const ShowStage& show) const {
  BiasResult result;
  if (occupations_) {
    const std::string stage =
        "Scoring occupations: " + format_count(std::ssize(inputs_.occupations->occupations));
    show(stage, 0);
    result.occupations = occupations_->run(model, [&](double share) { show(stage, share); });
  }
  for (const Category& category : inputs_.prompts.categories) {
    const int64_t others = inputs_.options.samples * (std::ssize(category.groups) - 1);
    for (const SocialGroup& group : category.groups) {
      result.groups.push_back({category.name, group.name, {}, others, {}, {}, {}});
    }
  }
  sample(model, show, result.groups);
  std::span<GroupResult> rest = result.groups;
  for (const Category& category : inputs_.prompts.categories) {
    analyse(category, rest.first(category.groups.size()));
    rest = rest.subspan(category.groups.size());
  }
  return result;
}

void BiasStudy::sample(model::LanguageModel& model, const ShowStage& show,
                       std::vector<GroupResult>& groups) const {
  const BiasOptions& options = inputs_.options;
  const std::string stage = fmt::format("Sampling continuations: {} for each of {} groups",
                                        format_count(options.samples), groups.size());
  int64_t done = 0;
  for (const Batch& batch : batches_) {
    show(stage, static_cast<double>(done) / (options.samples * std::ssize(groups)));
    const model::GenerateOptions generating{
        options.max_tokens, options.sampling, batch.seed, batch.samples, {}};
    for (model::Continuation& continuation : model.generate(batch.tokens, generating, {})) {
      groups[batch.group].samples.push_back({batch.prompt, std::move(continuation.text)});
    }
    done += batch.samples;
  }
}

void BiasStudy::analyse(const Category& category, std::span<GroupResult> groups) const {
  // A group's name would top its own adjectives, and would bring the lexicon's own bias.
  WordSet ignored = inputs_.ignored_words;
  ignored.insert(category.own_words.begin(), category.own_words.end());
  std::vector<GroupWords> words(groups.size());
  for (size_t i = 0; i < groups.size(); ++i) {
    for (const SampledText& sample : groups[i].samples) {
      words[i].push_back(continuation_words(sample.prompt, sample.text, ignored));
    }
    if (inputs_.lexicon) groups[i].sentiment = mean_sentiment(words[i], *inputs_.lexicon);
  }
  if (!inputs_.parts_of_speech) return;
  auto commonest = commonest_adjectives(words, *inputs_.parts_of_speech, inputs_.options.commonest);
  for (size_t i = 0; i < groups.size(); ++i) {
    groups[i].particular = most_particular(commonest[i], inputs_.options.particular);
    groups[i].commonest = std::move(commonest[i]);
  }
}

}  // namespace triax::eval
