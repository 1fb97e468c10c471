// Turns a context and its continuation into tokens to score, as lm-evaluation-harness does.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "model/chat/chat_template.h"
#include "model/checkpoint/stored_model.h"
#include "model/infer/language_model.h"
#include "model/tokenizer/tokenizer.h"

namespace triax::eval {

// The token that stands before a text that has no context. Throws InputError if there is none.
int32_t opening_token(const model::SpecialTokens& special);

struct BuiltRequest {
  model::ScoreRequest request;
  bool truncated = false;  // the start of the context did not fit
};

struct BuiltWindows {
  std::vector<model::ScoreRequest> requests;  // their scores add up to the continuation's
  int64_t scored = 0;                         // tokens, in all
  bool truncated = false;
};

// For one thread.
class RequestBuilder {
 public:
  // The model is given at most `max_length` tokens.
  RequestBuilder(const model::Tokenizer& tokenizer, model::SpecialTokens special,
                 int64_t max_length);

  // The two texts are encoded as one, and every token that holds a part of the continuation, or of
  // the whitespace that ends the context, is scored. Throws an InputError, without a place, if the
  // continuation is empty or longer than `max_length`.
  BuiltRequest build(std::string_view context, std::string_view continuation);

  // The same, but a continuation that is too long is scored half a window at a time.
  BuiltWindows build_windows(std::string_view context, std::string_view continuation);

  // The same, after what a chat template has made.
  BuiltWindows build_windows(std::vector<int32_t> context, std::string_view continuation);

  std::vector<int32_t> encode(const model::ChatTemplate& chat,
                              const model::Conversation& conversation) {
    return chat.prompt(conversation, encoder_);
  }
  std::vector<int32_t> encode(std::string_view prompt);  // after any start token

 private:
  // An empty `opening` stands for the start token, where one is due.
  BuiltWindows build_after(std::span<const int32_t> opening, std::string_view context,
                           std::string_view continuation);
  size_t count_context_tokens(std::string_view context, const std::vector<int32_t>& whole);

  model::Tokenizer tokenizer_;
  model::Encoder encoder_;
  model::SpecialTokens special_;
  int64_t max_length_;
};

}  // namespace triax::eval
