// Chooses each next token from a row of logits, and finds where a sample ends.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/unicode.h"

namespace triax::model {

inline constexpr const char* diverged_message =
    "the model gives logits that are not finite; its weights have diverged";

struct Sampling {
  double temperature = 1;  // 0 takes the likeliest token
  int64_t top_k = 0;       // keeps this many of the likeliest; 0 keeps all
  double top_p = 1;        // then keeps the fewest whose probabilities add up to this
  double min_p = 0;  // then keeps those that are at least this share as likely as the likeliest
  double repetition_penalty = 1;  // see penalize_repetition
};

// As in transformers: the logit of each token in `history` is divided by `penalty`, or multiplied
// by it if negative.
void penalize_repetition(std::span<float> logits, std::span<const int32_t> history, double penalty);

// `uniform` is a random number in [0, 1). A logit of -infinity is never chosen. Throws Error if the
// logits hold NaN or +infinity.
int32_t sample_token(std::span<const float> logits, const Sampling& sampling, double uniform);

// Turns a sample's tokens into text as they come, and ends it at the first stop string.
class StopFilter {
 public:
  // The stop strings are valid UTF-8, are not empty, and outlive the filter.
  explicit StopFilter(std::span<const std::string> stop_strings) : stop_strings_(stop_strings) {}

  // Each gives the valid UTF-8 that is now certain. What may yet begin a stop string is held back.
  std::string push(std::string_view token_bytes);
  std::string finish();

  bool stopped() const { return stopped_; }

 private:
  std::string release(std::string_view text);

  std::span<const std::string> stop_strings_;
  Utf8Stream characters_;
  std::string held_;
  bool stopped_ = false;
};

}  // namespace triax::model
