// A language model whose scores and samples are functions of text, so that tests know them.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "checkpoint/stored_model.h"
#include "infer/language_model.h"
#include "study/progress.h"
#include "text/text_support.h"

namespace triax::testing {

inline const ShowStage no_progress = [](const std::string&, double) {};

// Each token is one byte.
class FakeModel : public LanguageModel {
 public:
  explicit FakeModel(int64_t max_positions = 4096)
      : stored{{}, {}, {}, train_on("a", 257), {}, {}} {
    stored.config.max_positions = max_positions;
  }

  std::vector<Score> score(std::span<const ScoreRequest> requests, const ShowProgress&) override {
    std::vector<Score> scores;
    scores.reserve(requests.size());
    for (const ScoreRequest& request : requests) {
      const std::string text = decode(stored.tokenizer, request.tokens);
      const size_t cut = text.size() - request.scored;
      scores.push_back({log_probability(text.substr(0, cut), text.substr(cut)), false});
    }
    return scores;
  }

  std::vector<Continuation> generate(std::span<const int32_t> prompt,
                                     const GenerateOptions& options, const ShowText&) override {
    seeds.insert(options.seed);
    const std::string text = decode(stored.tokenizer, {prompt.begin(), prompt.end()});
    std::vector<Continuation> samples(options.samples);
    for (int64_t i = 0; i < options.samples; ++i) samples[i].text = sample(text, i);
    return samples;
  }

  StoredModel stored;
  std::function<double(const std::string& context, const std::string& answer)> log_probability;
  std::function<std::string(const std::string& prompt, int64_t index)> sample;
  std::multiset<uint64_t> seeds;  // of the calls to generate
};

}  // namespace triax::testing
