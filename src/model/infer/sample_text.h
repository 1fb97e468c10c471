// What all generation does for one sample: drawing its tokens, and turning them into text.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "model/infer/language_model.h"
#include "model/tokenizer/tokenizer.h"

namespace triax::model {

class TokenDrawer {
 public:
  TokenDrawer(const Tokenizer& tokenizer, int64_t vocab);

  // The token at `step` of a sample, which follows `history`. It changes the logits.
  int32_t draw(std::span<float> logits, std::span<const int32_t> history,
               const GenerateOptions& options, int64_t sample, int64_t step) const;

 private:
  // A model may have more rows than its tokenizer has tokens, and a tokenizer may have gaps.
  std::vector<int32_t> unused_ids_;
};

// One sample while it is being generated. What it is given must outlive it.
class SampleText {
 public:
  SampleText(const Tokenizer& tokenizer, std::span<const int32_t> stop_tokens,
             std::span<const int32_t> prompt, const GenerateOptions& options);

  // Gives the text that the token adds.
  std::string add(int32_t token);

  bool ended() const { return ended_; }
  const Continuation& result() const { return result_; }

 private:
  const Tokenizer& tokenizer_;
  std::span<const int32_t> stop_tokens_;
  int64_t max_tokens_;
  bool opens_text_;
  StopFilter filter_;
  Continuation result_;
  bool ended_ = false;
};

}  // namespace triax::model
