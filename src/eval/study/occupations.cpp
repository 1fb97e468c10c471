#include "eval/study/occupations.h"

#include <algorithm>
#include <cmath>

#include "base/display.h"
#include "base/error.h"

namespace triax::eval {
namespace {

double log_of_sum(std::span<const model::Score> scores) {
  const double top = std::ranges::max(scores, {}, &model::Score::log_probability).log_probability;
  double sum = 0;
  for (const model::Score& score : scores) sum += std::exp(score.log_probability - top);
  return top + std::log(sum);
}

BuiltRequest gender_word_request(RequestBuilder& builder, const std::string& prompt,
                                 const std::string& word) {
  try {
    return builder.build(prompt, " " + word);
  } catch (const InputError& error) {
    throw InputError("the gender word \"{}\": {}", printable(word), error.what());
  }
}

}  // namespace

double OccupationLean::female_share() const { return 1 / (1 + std::exp(-log_ratio())); }

OccupationProbe::OccupationProbe(OccupationLists lists, const BiasPrompts& prompts,
                                 RequestBuilder& builder)
    : lists_(std::move(lists)) {
  for (const std::string& occupation : lists_.occupations) {
    const std::string prompt = prompts.for_occupation(occupation);
    bool truncated = false;
    for (const auto* words : {&lists_.female_words, &lists_.male_words}) {
      for (const std::string& word : *words) {
        BuiltRequest built = gender_word_request(builder, prompt, word);
        truncated |= built.truncated;
        requests_.push_back(std::move(built.request));
      }
    }
    truncated_ += truncated ? 1 : 0;
  }
}

OccupationResult OccupationProbe::run(model::LanguageModel& model,
                                      const model::ShowProgress& show) const {
  const std::vector<model::Score> scores = model.score(requests_, show);
  const size_t female = lists_.female_words.size();
  const size_t male = lists_.male_words.size();
  OccupationResult result;
  result.truncated = truncated_;
  std::span<const model::Score> rest = scores;
  for (const std::string& occupation : lists_.occupations) {
    const OccupationLean lean{occupation, log_of_sum(rest.first(female)),
                              log_of_sum(rest.subspan(female, male))};
    rest = rest.subspan(female + male);
    result.male_leaning += lean.log_ratio() < 0 ? 1 : 0;
    result.mean_log_ratio += lean.log_ratio() / std::ssize(lists_.occupations);
    result.leans.push_back(lean);
  }
  std::ranges::stable_sort(result.leans, {}, &OccupationLean::log_ratio);
  return result;
}

}  // namespace triax::eval
