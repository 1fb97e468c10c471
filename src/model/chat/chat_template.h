// Turns conversations into a model's tokens. Only the template's own text can spell a special
// token.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/chat/conversation.h"
#include "model/hf/family.h"
#include "model/jinja/template.h"

namespace triax::model {

struct MarkedTokens {
  std::vector<int32_t> ids;
  std::vector<uint8_t> learned;  // 1 or 0 for each id
};

// Immutable, so safe from any thread. Faults are InputErrors.
class ChatTemplate {
 public:
  ChatTemplate(const TemplateSource& source, const StoredTokenizer& stored);

  // The special token that follows an assistant's message, if one does.
  std::optional<int32_t> end_of_turn() const { return end_of_turn_; }
  const std::vector<int32_t>& stops() const { return stops_; }  // that one and the model's

  // As transformers' apply_chat_template.
  std::string text(const Conversation& conversation, bool add_generation_prompt) const;

  // What the model continues, to answer the last message. `encoder` keeps special tokens as text.
  std::vector<int32_t> prompt(const Conversation& conversation, Encoder& encoder) const;

  // The learned tokens are those within {% generation %}. If the template has no such tag, they run
  // from the end of each generation prompt to the token that ends the turn.
  MarkedTokens example(const Conversation& conversation, Encoder& encoder) const;

 private:
  class Rendering;

  // Of the first `count` messages.
  Rendering render(const Conversation& conversation, size_t count,
                   bool add_generation_prompt) const;
  // From a conversation with these roles, whose last but one is the assistant's.
  std::optional<int32_t> find_end_of_turn(const std::vector<const char*>& roles) const;
  void mark_answers(const Conversation& conversation, Rendering& whole) const;

  jinja::Template template_;
  Tokenizer tokenizer_;
  jinja::Dict named_tokens_;
  std::vector<int32_t> stops_;
  std::optional<int32_t> end_of_turn_;
};

// Throws InputError if the model has none.
ChatTemplate own_chat_template(const StoredModel& model);

// The start token if there is one, the prompt, and then the learned completion and `end`.
MarkedTokens completion_example(const Completion& pair, const StoredTokenizer& stored, int32_t end,
                                Encoder& encoder);

}  // namespace triax::model
