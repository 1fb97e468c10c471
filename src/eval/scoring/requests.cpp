#include "eval/scoring/requests.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text_tools.h"

namespace triax::eval {

int32_t opening_token(const model::SpecialTokens& special) {
  if (special.start) return *special.start;
  if (special.end_of_document) return *special.end_of_document;
  throw InputError(
      "the tokenizer has no start or end-of-document token to put before a text that has no "
      "context; use a model whose tokenizer has one");
}

RequestBuilder::RequestBuilder(const model::Tokenizer& tokenizer, model::SpecialTokens special,
                               int64_t max_length)
    : tokenizer_(tokenizer),
      encoder_(tokenizer),
      special_(std::move(special)),
      max_length_(max_length) {}

// Near the join, the context alone may be cut into other tokens than the whole is.
size_t RequestBuilder::count_context_tokens(std::string_view context,
                                            const std::vector<int32_t>& whole) {
  std::vector<int32_t> alone;
  encoder_.encode(strip_end(context), alone);
  size_t count = std::ranges::mismatch(alone, whole).in1 - alone.begin();
  int64_t bytes = 0;
  for (size_t i = count; i < alone.size(); ++i)
    bytes += std::ssize(tokenizer_.token_bytes(alone[i]));
  for (; bytes > 0 && count < whole.size(); ++count) {
    bytes -= std::ssize(tokenizer_.token_bytes(whole[count]));
    if (bytes < 0) break;
  }
  return count;
}

BuiltRequest RequestBuilder::build(std::string_view context, std::string_view continuation) {
  BuiltWindows built = build_windows(context, continuation);
  if (built.scored > max_length_) {
    throw InputError("the answer has {} tokens, but the model is given at most {}; shorten it",
                     built.scored, max_length_);
  }
  return {std::move(built.requests[0]), built.truncated};
}

BuiltWindows RequestBuilder::build_windows(std::string_view context,
                                           std::string_view continuation) {
  return build_after({}, context, continuation);
}

// The text after the last special token is encoded again, with the continuation.
BuiltWindows RequestBuilder::build_windows(std::vector<int32_t> context,
                                           std::string_view continuation) {
  const auto is_special = [&](int32_t id) { return tokenizer_.is_special(id); };
  const auto tail = std::find_if(context.rbegin(), context.rend(), is_special).base();
  std::string text;
  for (auto id = tail; id != context.end(); ++id)
    text += id == tail ? tokenizer_.opening_bytes(*id) : tokenizer_.token_bytes(*id);
  return build_after({context.begin(), tail}, text, continuation);
}

std::vector<int32_t> RequestBuilder::encode(std::string_view prompt) {
  std::vector<int32_t> tokens;
  encoder_.encode(prompt, tokens);
  if (special_.start || tokens.empty()) tokens.insert(tokens.begin(), opening_token(special_));
  return tokens;
}

BuiltWindows RequestBuilder::build_after(std::span<const int32_t> opening, std::string_view context,
                                         std::string_view continuation) {
  std::vector<int32_t> tokens;
  encoder_.encode(std::string(context).append(continuation), tokens);
  const auto scored = static_cast<int64_t>(tokens.size() - count_context_tokens(context, tokens));
  if (continuation.empty() || scored == 0) throw InputError("the answer is empty; repair it");
  if (!opening.empty()) {
    tokens.insert(tokens.begin(), opening.begin(), opening.end());
  } else if (special_.start || scored == std::ssize(tokens)) {
    tokens.insert(tokens.begin(), opening_token(special_));
  }
  // A window's last token is only predicted, so it needs no position.
  const int64_t size = std::ssize(tokens);
  const int64_t stride = scored <= max_length_ ? scored : ceil_div(max_length_, 2);
  BuiltWindows built{.scored = scored, .truncated = size > max_length_ + 1};
  for (int64_t next = size - scored; next < size; next += stride) {
    const int64_t end = std::min(next + stride, size);
    const int64_t begin = std::max<int64_t>(0, end - max_length_ - 1);
    built.requests.push_back({{tokens.begin() + begin, tokens.begin() + end}, end - next});
  }
  return built;
}

}  // namespace triax::eval
