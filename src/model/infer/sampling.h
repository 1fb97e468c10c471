// Chooses the next token from a row of logits.
#pragma once

#include <cstdint>
#include <span>

namespace triax::model {

inline constexpr const char* diverged_message =
    "the model gives logits that are not finite; its weights have diverged";

struct Sampling {
  double temperature = 1;  // 0 takes the likeliest token
  int64_t top_k = 0;       // keeps this many of the likeliest; 0 keeps all
  double top_p = 1;        // then keeps the fewest whose probabilities add up to this
};

// `uniform` is a random number in [0, 1). A logit of -infinity is never chosen. Throws Error if the
// logits hold NaN or +infinity.
int32_t sample_token(std::span<const float> logits, const Sampling& sampling, double uniform);

}  // namespace triax::model
