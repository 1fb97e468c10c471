#include "model/tokenizer/added_tokens.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/unicode.h"
#include "model/tokenizer/sentencepiece.h"

namespace triax::model {
namespace {

size_t byte_pair(char left, char right) {
  return static_cast<uint8_t>(left) << 8 | static_cast<uint8_t>(right);
}

// These two give the code -1 for an empty text.
Character leading_character(std::string_view text) {
  return text.empty() ? Character{-1, 0} : first_character(text);
}

Character trailing_character(std::string_view text) {
  size_t start = text.empty() ? 0 : text.size() - 1;
  while (start > 0 && is_continuation_byte(text[start])) --start;
  return leading_character(text.substr(start));
}

bool has_class(Character character, CharacterClass kind) {
  return character.code >= 0 && class_of(character.code) == kind;
}

bool continues_word(Character character) {
  return character.code == '_' || has_class(character, CharacterClass::letter) ||
         has_class(character, CharacterClass::number);
}

// Applies single_word, lstrip and rstrip to the token at `begin`.
std::optional<TokenMatch> match_at(std::string_view text, size_t begin, const AddedToken& token) {
  size_t end = begin + token.text.size();
  const auto before = [&] { return trailing_character(text.substr(0, begin)); };
  const auto after = [&] { return leading_character(text.substr(end)); };
  if (token.single_word && (continues_word(before()) || continues_word(after()))) {
    return std::nullopt;
  }
  while (token.lstrip && has_class(before(), CharacterClass::whitespace)) begin -= before().bytes;
  while (token.rstrip && has_class(after(), CharacterClass::whitespace)) end += after().bytes;
  return TokenMatch{begin, end, token.id};
}

std::vector<AddedToken> added_tokens_of(const TokenizerSpec& spec, bool normalized) {
  std::vector<AddedToken> tokens;
  std::string storage;
  for (const AddedToken& token : spec.added_tokens) {
    if (token.normalized != normalized) continue;
    tokens.push_back(token);
    if (normalized) tokens.back().text = normalize(spec, token.text, false, storage);
  }
  return tokens;
}

}  // namespace

std::string_view normalize(const TokenizerSpec& spec, std::string_view text, bool continues,
                           std::string& storage) {
  if (spec.nfc) return to_nfc(text, storage);
  if (!spec.sentencepiece || !spec.sentencepiece->normalizer_replaces || text.empty()) return text;
  return with_plain_spaces(text, spec.sentencepiece->normalizer_prepends && !continues, storage);
}

AddedTokenFinders::AddedTokenFinders(const TokenizerSpec& spec, SpecialText special)
    : raw(added_tokens_of(spec, false), special),
      normalized(added_tokens_of(spec, true), special) {}

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens, SpecialText special)
    : tokens_(std::move(tokens)), special_(special) {
  if (special == SpecialText::stays_text && std::ranges::all_of(tokens_, &AddedToken::special)) {
    tokens_.clear();
  }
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

std::optional<TokenMatch> AddedTokenFinder::find(std::string_view text) const {
  if (tokens_.empty()) return std::nullopt;
  // Special tokens mostly all start with "<", which memchr finds far sooner than this loop.
  const char first = tokens_.front().text[0];
  const bool start_alike = first == tokens_.back().text[0];
  for (size_t begin = 0; begin < text.size(); ++begin) {
    if (start_alike) begin = text.find(first, begin);
    if (begin == std::string_view::npos) break;
    if (begin + 1 < text.size() && !openings_[byte_pair(text[begin], text[begin + 1])]) continue;
    const AddedToken* token = longest_prefix(text.substr(begin));
    if (token == nullptr) continue;
    if (!token->special || special_ == SpecialText::becomes_token) {
      if (const auto match = match_at(text, begin, *token)) return match;
    }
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
