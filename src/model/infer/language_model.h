// What evaluation and generation ask of a model. Every rank makes the same calls and gets the same
// answers.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"
#include "model/infer/sampling.h"

namespace triax::model {

// Asks how likely the last `scored` tokens are. At least one token comes before them, and all but
// the last fit in the model's positions.
struct ScoreRequest {
  std::vector<int32_t> tokens;
  int64_t scored = 0;
};

struct Score {
  double log_probability = 0;
  bool greedy = true;  // each scored token is the likeliest; of equals, that is the lowest id
};

struct GenerateOptions {
  int64_t max_tokens = 100;
  Sampling sampling;
  uint64_t seed = 1234;
  int64_t samples = 1;  // each one's draws depend only on the seed and its index
  std::vector<std::string> stop_strings;
  bool opens_text = false;  // so a space that the tokenizer puts before a text is left out
};

struct Continuation {
  enum class Ending { max_tokens, stop_string, end_of_document };

  std::string text;             // valid UTF-8, without any stop string
  std::vector<int32_t> tokens;  // without the one that ended the document
  Ending ending = Ending::max_tokens;
};

// Takes the fraction of a call's work that is done, from 0 to 1.
using ShowProgress = std::function<void(double)>;
// Receives generated text as it streams.
using ShowText = std::function<void(std::string_view)>;

class LanguageModel {
 public:
  virtual ~LanguageModel() = default;

  virtual DType precision() const { return DType::fp32; }

  // Tokens that requests start with in common are computed once, whatever their order. Throws Error
  // if a score is NaN.
  virtual std::vector<Score> score(std::span<const ScoreRequest> requests,
                                   const ShowProgress& show) = 0;

  // The prompt has at least one token, and fits in the model's positions. On the first rank, `show`
  // gets the first sample's text as it is made. Either callback may be empty.
  virtual std::vector<Continuation> generate(std::span<const int32_t> prompt,
                                             const GenerateOptions& options,
                                             const ShowText& show) = 0;

  // The samples of one prompt after another, as `generate` makes them with the seed raised by the
  // prompt's index. A model may batch them, and compute once what they start with in common.
  virtual std::vector<Continuation> generate_each(std::span<const std::vector<int32_t>> prompts,
                                                  GenerateOptions options,
                                                  const ShowProgress& /*show*/) {
    std::vector<Continuation> all;
    for (const std::vector<int32_t>& prompt : prompts) {
      for (Continuation& sample : generate(prompt, options, {})) all.push_back(std::move(sample));
      ++options.seed;
    }
    return all;
  }
};

}  // namespace triax::model
