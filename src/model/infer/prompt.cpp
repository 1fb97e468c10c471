#include "model/infer/prompt.h"

#include <algorithm>
#include <functional>

#include "base/error.h"

namespace triax::model {
namespace {

// Of special tokens that start at one place, the longest wins.
std::vector<int32_t> encode_with_special_tokens(std::string_view text, const Tokenizer& tokenizer) {
  const auto text_of = [&](int32_t id) { return tokenizer.token_bytes(id); };
  std::vector<int32_t> special;
  for (int32_t id = 0; id < tokenizer.vocab_size(); ++id) {
    if (tokenizer.is_special(id) && !text_of(id).empty()) special.push_back(id);
  }
  std::ranges::sort(special, std::greater(), text_of);

  Encoder encoder(tokenizer);
  std::vector<int32_t> ids;
  size_t encoded = 0;
  for (size_t place = 0; place < text.size(); place = std::max(place + 1, encoded)) {
    const auto found = std::ranges::find_if(
        special, [&](int32_t id) { return text.substr(place).starts_with(text_of(id)); });
    if (found == special.end()) continue;
    encoder.encode(text.substr(encoded, place - encoded), ids);
    ids.push_back(*found);
    encoded = place + text_of(*found).size();
  }
  encoder.encode(text.substr(encoded), ids);
  return ids;
}

}  // namespace

std::vector<int32_t> encode_prompt(std::string_view text, const StoredModel& model,
                                   bool reads_special_tokens) {
  std::vector<int32_t> ids = reads_special_tokens
                                 ? encode_with_special_tokens(text, model.tokenizer)
                                 : model.tokenizer.encode(text);
  const SpecialTokens& special = model.special;
  if (special.start && (ids.empty() || ids.front() != special.start)) {
    ids.insert(ids.begin(), *special.start);
  }
  if (ids.empty() && special.end_of_document) ids = {*special.end_of_document};
  if (ids.empty()) throw InputError("the prompt is empty, and the tokenizer has no <|endoftext|>");
  return ids;
}

}  // namespace triax::model
