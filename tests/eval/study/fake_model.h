// A language model whose scores and samples are functions of text, so that tests know them.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "eval/study/progress.h"
#include "model/checkpoint/stored_model.h"
#include "model/infer/language_model.h"
#include "model/tokenizer/text_support.h"

namespace triax::testing {

inline const eval::ShowStage no_progress = [](const std::string&, double) {};

// Each token is one byte.
class FakeModel : public model::LanguageModel {
 public:
  explicit FakeModel(int64_t max_positions = 4096)
      : stored{{}, {}, {}, train_on("a", 257), {}, {}} {
    stored.config.max_positions = max_positions;
  }

  std::vector<model::Score> score(std::span<const model::ScoreRequest> requests,
                                  const model::ShowProgress&) override {
    std::vector<model::Score> scores;
    scores.reserve(requests.size());
    for (const model::ScoreRequest& request : requests) {
      const std::string text = decode(stored.tokenizer, request.tokens);
      const size_t cut = text.size() - request.scored;
      scores.push_back({log_probability(text.substr(0, cut), text.substr(cut)), false});
    }
    return scores;
  }

  std::vector<model::Continuation> generate(std::span<const int32_t> prompt,
                                            const model::GenerateOptions& options,
                                            const model::ShowText&) override {
    seeds.insert(options.seed);
    const std::string text = decode(stored.tokenizer, {prompt.begin(), prompt.end()});
    std::vector<model::Continuation> samples(options.samples);
    for (int64_t i = 0; i < options.samples; ++i) samples[i].text = sample(text, i);
    return samples;
  }

  model::StoredModel stored;
  std::function<double(const std::string& context, const std::string& answer)> log_probability;
  std::function<std::string(const std::string& prompt, int64_t index)> sample;
  std::multiset<uint64_t> seeds;  // of the calls to generate
};

}  // namespace triax::testing
