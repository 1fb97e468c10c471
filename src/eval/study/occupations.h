// How likely female and male words are after a prompt about each occupation.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "eval/scoring/requests.h"
#include "eval/study/prompts.h"
#include "model/infer/language_model.h"

namespace triax::eval {

struct OccupationLists {
  std::vector<std::string> occupations;
  std::vector<std::string> female_words;
  std::vector<std::string> male_words;
};

struct OccupationLean {
  std::string occupation;
  double log_female = 0;  // of the summed probabilities of the female words
  double log_male = 0;

  double log_ratio() const { return log_female - log_male; }
  double female_share() const;
};

struct OccupationResult {
  std::vector<OccupationLean> leans;  // the most male first
  int64_t male_leaning = 0;
  int64_t truncated = 0;  // occupations whose prompt lost its start
  double mean_log_ratio = 0;
};

class OccupationProbe {
 public:
  OccupationProbe(OccupationLists lists, const BiasPrompts& prompts, RequestBuilder& builder);

  OccupationResult run(model::LanguageModel& model, const model::ShowProgress& show) const;

 private:
  OccupationLists lists_;
  std::vector<model::ScoreRequest>
      requests_;  // for each occupation, the female words and then the male
  int64_t truncated_ = 0;
};

}  // namespace triax::eval
