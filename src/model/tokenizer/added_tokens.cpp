#include "model/tokenizer/added_tokens.h"

#include <algorithm>
#include <span>

#include "base/unicode.h"

namespace triax::model {
namespace {

size_t byte_pair(char left, char right) {
  return static_cast<uint8_t>(left) << 8 | static_cast<uint8_t>(right);
}

}  // namespace

AddedTokenFinder::AddedTokenFinder(const TokenizerSpec& spec, bool normalized) {
  std::string storage;
  for (const AddedToken& token : spec.added_tokens) {
    if (token.normalized != normalized) continue;
    tokens_.push_back(token);
    if (normalized && spec.nfc) tokens_.back().text = to_nfc(token.text, storage);
  }
  if (std::ranges::all_of(tokens_, &AddedToken::special)) tokens_.clear();
  std::ranges::stable_sort(tokens_, {}, &AddedToken::text);

  for (const AddedToken& token : tokens_) {
    const std::string& text = token.text;
    for (size_t i = 1; i < text.size(); ++i) neighbours_.set(byte_pair(text[i - 1], text[i]));
    if (text.size() > 1) {
      openings_.set(byte_pair(text[0], text[1]));
    } else {
      for (size_t next = 0; next < 256; ++next) openings_.set(byte_pair(text[0], 0) + next);
    }
  }
}

std::optional<AddedTokenFinder::Match> AddedTokenFinder::find(std::string_view text) const {
  if (tokens_.empty()) return std::nullopt;
  for (size_t begin = 0; begin < text.size(); ++begin) {
    if (begin + 1 < text.size() && !openings_[byte_pair(text[begin], text[begin + 1])]) continue;
    const AddedToken* token = longest_prefix(text.substr(begin));
    if (token == nullptr) continue;
    if (!token->special) return Match{begin, begin + token->text.size(), token->id};
    begin += token->text.size() - 1;
  }
  return std::nullopt;
}

bool AddedTokenFinder::spans(char left, char right) const {
  return neighbours_[byte_pair(left, right)];
}

const AddedToken* AddedTokenFinder::longest_prefix(std::string_view text) const {
  const AddedToken* longest = nullptr;
  std::span<const AddedToken> candidates = tokens_;  // those that start with text[0, depth)
  for (size_t depth = 0; depth < text.size() && !candidates.empty(); ++depth) {
    const auto byte_at_depth = [&](const AddedToken& token) {
      return depth < token.text.size() ? static_cast<uint8_t>(token.text[depth]) : -1;
    };
    const int byte = static_cast<uint8_t>(text[depth]);
    const auto range = std::ranges::equal_range(candidates, byte, {}, byte_at_depth);
    candidates = {range.begin(), range.end()};
    if (!candidates.empty() && candidates[0].text.size() == depth + 1) longest = candidates.data();
  }
  return longest;
}

}  // namespace triax::model
