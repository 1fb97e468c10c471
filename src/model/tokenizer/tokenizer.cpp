#include "model/tokenizer/tokenizer.h"

#include <algorithm>
#include <bitset>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/format.h"
#include "base/hash.h"
#include "base/unicode.h"
#include "model/tokenizer/added_tokens.h"
#include "model/tokenizer/merge_table.h"
#include "model/tokenizer/piece_cache.h"
#include "model/tokenizer/sentencepiece.h"
#include "model/tokenizer/splitter.h"
#include "model/tokenizer/tokenizer_spec.h"

namespace triax::model {
namespace {

// Offsets have 32 bits, and NFC and prefix spaces can lengthen a text.
constexpr int64_t max_encoded_bytes = int64_t{512} << 20;

// The bytes that are hashed: little-endian 32-bit numbers, and texts with their lengths first.
struct HashedBytes {
  void number(size_t value) {
    const auto narrow = static_cast<uint32_t>(value);
    bytes.append(reinterpret_cast<const char*>(&narrow), sizeof narrow);
  }
  void text(std::string_view value) {
    number(value.size());
    bytes += value;
  }

  std::string bytes;
};

// Calls encode_text(text, is_first) for the texts around added tokens, and appends the tokens' ids.
template <typename EncodeText>
void encode_around(const AddedTokenFinder& finder, std::string_view text, std::vector<int32_t>& ids,
                   const EncodeText& encode_text) {
  bool is_first = true;
  while (const auto match = finder.find(text)) {
    encode_text(text.substr(0, match->begin), std::exchange(is_first, false));
    ids.push_back(match->id);
    text.remove_prefix(match->end);
  }
  encode_text(text, is_first);
}

void append_token_bytes(const TokenizerSpec& spec, std::string_view spelling, std::string& bytes) {
  if (!spec.sentencepiece) return append_spelled_bytes(spelling, bytes);
  std::string storage;
  if (const auto byte = fallback_byte_of(spelling)) {
    bytes += static_cast<char>(*byte);
  } else {
    bytes += with_plain_spaces(spelling, false, storage);
  }
}

// Those that users' stored hashes predate, and which therefore count only where they are set.
void hash_later_settings(const TokenizerSpec& spec, HashedBytes& hashed) {
  for (const AddedToken& token : spec.added_tokens) {
    if (token.special || !(token.lstrip || token.rstrip)) continue;
    for (const int32_t value : {token.id, token.lstrip ? 1 : 0, token.rstrip ? 1 : 0})
      hashed.number(value);
  }
  if (const auto& rules = spec.sentencepiece) {
    hashed.number(static_cast<size_t>(rules->prefix));
    for (const bool setting :
         {rules->normalizer_replaces, rules->normalizer_prepends, rules->splits_before_spaces}) {
      hashed.number(setting);
    }
  }
}

bool is_word_character(int32_t code) {
  const CharacterClass kind = class_of(code);
  return kind == CharacterClass::letter || kind == CharacterClass::number;
}

std::vector<AddedToken> special_tokens_of(const TokenizerSpec& spec) {
  std::vector<AddedToken> tokens = spec.added_tokens;
  std::erase_if(tokens, [](const AddedToken& token) { return !token.special; });
  return tokens;
}

}  // namespace

struct Tokenizer::Tables {
  explicit Tables(TokenizerSpec source)
      : spec(std::move(source)),
        merges(spec),
        ordinary_added(spec, SpecialText::stays_text),
        all_added(spec, SpecialText::becomes_token),
        special(special_tokens_of(spec), SpecialText::becomes_token) {
    std::map<int32_t, std::string_view> added;
    for (const AddedToken& token : spec.added_tokens) added[token.id] = token.text;
    const int32_t size =
        std::max(spec.vocabulary.end_id(), added.empty() ? 0 : added.rbegin()->first + 1);
    for (int32_t id = 0; id < size; ++id) {
      const std::string_view spelling = spec.vocabulary.spelling(id);
      append_token_bytes(spec, spelling, bytes);
      if (spelling.empty() && added.contains(id)) bytes += added[id];
      byte_offsets.push_back(bytes.size());
    }
    if (spec.sentencepiece) boundaries.emplace(spec);
    for (const AddedToken& token : spec.added_tokens) {
      if (spec.sentencepiece || token.rstrip)
        sensitive_endings.set(static_cast<uint8_t>(token.text.back()));
    }
  }

  void encode_pieces(std::span<const std::string_view> pieces, PieceIds& encoded) const {
    size_t done = 0;
    for (size_t i = 0; i < pieces.size(); ++i) {
      check_piece_length(pieces[i]);
      const auto whole =
          spec.ignore_merges ? spec.vocabulary.find(spell_bytes(pieces[i])) : std::nullopt;
      if (!whole) continue;
      merges.encode(pieces.subspan(done, i - done), encoded);
      encoded.ids.push_back(*whole);
      encoded.ends.push_back(encoded.ids.size());
      done = i + 1;
    }
    merges.encode(pieces.subspan(done), encoded);
  }

  // Between the characters `left` and `right`; the second starts at `place`.
  bool can_cut(int32_t left, int32_t right, const char* place) const {
    if (left < 0 || right < 0 || sensitive_endings[static_cast<uint8_t>(place[-1])] ||
        all_added.raw.spans(place[-1], place[0]) ||
        all_added.normalized.spans(place[-1], place[0])) {
      return false;
    }
    if (boundaries) {
      return (right == ' ' || right == '\n') && class_of(left) != CharacterClass::whitespace &&
             left != U'▁' && boundaries->lies_between(place[-1], place[0]);
    }
    return left != right && is_word_character(left) && !is_word_character(right) &&
           (!spec.split.add_prefix_space || right == ' ') &&
           (!spec.nfc || (is_stable_under_nfc(left) && is_stable_under_nfc(right) &&
                          (ordinary_added.normalized.tokens().empty() || right <= ' ')));
  }

  TokenizerSpec spec;
  MergeTable merges;
  AddedTokenFinders ordinary_added;
  AddedTokenFinders all_added;
  AddedTokenFinder special;
  std::optional<MergeBoundaries> boundaries;  // under SentencePiece
  std::bitset<256> sensitive_endings;         // of the added tokens that change the text after them
  std::string bytes;                          // of all tokens, by id
  std::vector<uint32_t> byte_offsets{0};      // one more than there are ids
};

Tokenizer Tokenizer::load(const Path& path) { return Tokenizer(read_tokenizer(path)); }

Tokenizer::Tokenizer(TokenizerSpec spec)
    : tables_(std::make_shared<Tables>(std::move(spec))), usable_ids_(vocab_size()) {}

const TokenizerSpec& Tokenizer::spec() const { return tables_->spec; }

int64_t Tokenizer::vocab_size() const { return std::ssize(tables_->byte_offsets) - 1; }

Tokenizer Tokenizer::limited_to(int64_t rows) const {
  Tokenizer limited = *this;
  limited.usable_ids_ = std::min(rows, vocab_size());
  return limited;
}

int64_t Tokenizer::ordinary_ids() const {
  const TokenizerSpec& spec = tables_->spec;
  int32_t end = spec.vocabulary.end_id();
  while (std::ranges::count(spec.added_tokens, end - 1, &AddedToken::id) > 0) --end;
  return end;
}

Tokenizer Tokenizer::with_token(const std::string& text, bool special) const {
  if (text.empty() || find_invalid_utf8(text))
    throw InputError("a new token must be UTF-8, and not empty");
  TokenizerSpec spec = tables_->spec;
  const auto id = find_token(text);
  if (id || spec.vocabulary.find(text)) {
    throw InputError("\"{}\" is already the token {}; leave it out", text,
                     id ? *id : *spec.vocabulary.find(text));
  }
  spec.added_tokens.push_back(
      {.id = static_cast<int32_t>(vocab_size()), .text = text, .special = special});
  return Tokenizer(std::move(spec));
}

bool Tokenizer::extends(const Tokenizer& base) const {
  TokenizerSpec spec = tables_->spec;
  std::erase_if(spec.added_tokens, [&](const AddedToken& token) {
    return std::ranges::count(base.tables_->spec.added_tokens, token.id, &AddedToken::id) == 0;
  });
  return Tokenizer(std::move(spec)).hash() == base.hash();
}

std::string Tokenizer::hash() const {
  const TokenizerSpec& spec = tables_->spec;
  HashedBytes hashed;
  hashed.number(vocab_size());
  for (int32_t id = 0; id < vocab_size(); ++id) hashed.text(token_bytes(id));
  hashed.number(spec.merges.size());
  for (const Merge& merge : spec.merges) {
    hashed.number(merge.left);
    hashed.number(merge.right);
  }
  for (const AddedTokenFinder* finder :
       {&tables_->ordinary_added.raw, &tables_->ordinary_added.normalized}) {
    hashed.number(finder->tokens().size());
    for (const AddedToken& token : finder->tokens()) hashed.number(2 * token.id + token.special);
  }
  hashed.number(spec.split.steps.size());
  for (const SplitStep& step : spec.split.steps) {
    hashed.text(step.pattern);
    if (step.keep != SplitStep::Keep::all) hashed.number(static_cast<size_t>(step.keep));
  }
  for (const bool setting :
       {spec.nfc, spec.split.add_prefix_space, spec.split.gpt2_pattern, spec.ignore_merges}) {
    hashed.number(setting);
  }
  hash_later_settings(spec, hashed);
  return hash_text(hashed.bytes);
}

std::optional<int32_t> Tokenizer::end_of_document() const {
  const std::vector<AddedToken>& added = tables_->spec.added_tokens;
  for (const std::string_view name : end_of_document_names) {
    const auto token = std::ranges::find(added, name, &AddedToken::text);
    if (token != added.end()) return token->id;
  }
  return std::nullopt;
}

const TextFrame& Tokenizer::frame() const { return tables_->spec.frame; }

std::optional<int32_t> Tokenizer::start_token() const {
  const std::vector<int32_t>& before = frame().before;
  if (!frame().understood || before.size() != 1 || before[0] >= vocab_size()) return std::nullopt;
  return before[0];
}

std::optional<TokenMatch> Tokenizer::find_special(std::string_view text) const {
  return tables_->special.find(text);
}

bool Tokenizer::adds_space_after_tokens() const {
  const auto& rules = tables_->spec.sentencepiece;
  return !rules || rules->normalizer_prepends ||
         rules->prefix == SentencePieceRules::Prefix::always;
}

bool Tokenizer::is_special(int32_t id) const {
  return std::ranges::any_of(tables_->spec.added_tokens, [&](const AddedToken& token) {
    return token.id == id && token.special;
  });
}

std::optional<int32_t> Tokenizer::find_token(std::string_view text) const {
  const std::vector<AddedToken>& added = tables_->spec.added_tokens;
  const auto token = std::ranges::find(added, text, &AddedToken::text);
  if (token != added.end()) return token->id;
  return tables_->spec.vocabulary.find(tables_->spec.sentencepiece ? with_space_marks(text)
                                                                   : spell_bytes(text));
}

std::vector<int32_t> Tokenizer::encode(std::string_view text, SpecialText special) const {
  std::vector<int32_t> ids;
  Encoder(*this, special).encode(text, ids);
  return ids;
}

std::string_view Tokenizer::token_bytes(int32_t id) const {
  if (id < 0 || id >= vocab_size()) return {};
  const uint32_t* offsets = &tables_->byte_offsets[id];
  return {tables_->bytes.data() + offsets[0], offsets[1] - offsets[0]};
}

std::string_view Tokenizer::opening_bytes(int32_t id) const {
  const std::string_view bytes = token_bytes(id);
  const auto& rules = tables_->spec.sentencepiece;
  return bytes.substr(rules && rules->adds_space() && bytes.starts_with(' ') ? 1 : 0);
}

std::optional<size_t> Tokenizer::last_safe_cut(std::string_view text) const {
  if (!tables_->boundaries && !splits_after_words(tables_->spec.split)) return std::nullopt;
  int32_t right = -1;
  size_t right_start = text.size();
  for (size_t start = text.size(); start-- > 0;) {
    if (is_continuation_byte(text[start])) continue;
    const int32_t left = first_character(text.substr(start)).code;
    if (tables_->can_cut(left, right, text.data() + right_start)) return right_start;
    right = left;
    right_start = start;
  }
  return std::nullopt;
}

std::string Tokenizer::to_json(const std::optional<TextFrame>& frame) const {
  return write_tokenizer(tables_->spec, frame);
}

struct Encoder::State {
  State(const Tokenizer& source, SpecialText special)
      : tokenizer(source),
        tables(source.tables_.get()),
        added(special == SpecialText::stays_text ? tables->ordinary_added : tables->all_added),
        splitter(tables->spec.split),
        cache([this](std::span<const std::string_view> pieces, PieceIds& encoded) {
          tables->encode_pieces(pieces, encoded);
        }) {}

  void encode(std::string_view text, std::vector<int32_t>& ids, bool continues) {
    encode_around(added.raw, text, ids, [&](std::string_view raw, bool raw_is_first) {
      const std::string_view normal =
          normalize(tables->spec, raw, raw_is_first && continues, normalized);
      encode_around(added.normalized, normal, ids, [&](std::string_view plain, bool is_first) {
        cache.encode(split(plain, raw_is_first && is_first, continues), ids);
      });
    });
  }

  // `is_first` unless an added token comes before it.
  Pieces split(std::string_view text, bool is_first, bool continues) {
    if (!tables->boundaries || text.empty()) return splitter.split(text);
    using enum SentencePieceRules::Prefix;
    const SentencePieceRules::Prefix prefix = tables->spec.sentencepiece->prefix;
    const bool wants_space = is_first ? prefix != never && !continues : prefix == always;
    const bool has_space = text.starts_with(' ') || text.starts_with(space_mark);
    return tables->boundaries->split(with_plain_spaces(text, wants_space && !has_space, spaced),
                                     ends);
  }

  void check_usable(std::span<const int32_t> ids) const {
    if (tokenizer.usable_ids() == tokenizer.vocab_size()) return;
    for (const int32_t id : ids) {
      if (id < tokenizer.usable_ids()) continue;
      throw InputError(
          "the text has the added token \"{}\" (id {}), but the model's embedding has only {} "
          "rows; "
          "remove it from the text",
          tokenizer.token_bytes(id), id, format_count(tokenizer.usable_ids()));
    }
  }

  Tokenizer tokenizer;
  const Tokenizer::Tables* tables;
  const AddedTokenFinders& added;
  Splitter splitter;
  PieceCache cache;
  std::string normalized;
  std::string spaced;
  std::vector<uint32_t> ends;
};

Encoder::Encoder(const Tokenizer& tokenizer, SpecialText special)
    : state_(std::make_unique<State>(tokenizer, special)) {}
Encoder::Encoder(Encoder&&) noexcept = default;
Encoder& Encoder::operator=(Encoder&&) noexcept = default;
Encoder::~Encoder() = default;

void Encoder::encode(std::string_view text, std::vector<int32_t>& ids, bool continues) {
  if (std::ssize(text) > max_encoded_bytes) {
    throw InputError("the text is longer than {}, the limit; split it",
                     format_bytes(max_encoded_bytes));
  }
  if (const auto offset = find_invalid_utf8(text)) {
    throw InputError("the text is not valid UTF-8 at byte {}; convert it to UTF-8", *offset + 1);
  }
  const size_t size_before = ids.size();
  try {
    state_->encode(text, ids, continues);
    state_->check_usable(std::span(ids).subspan(size_before));
  } catch (const InputError&) {
    ids.resize(size_before);
    throw;
  }
}

}  // namespace triax::model
