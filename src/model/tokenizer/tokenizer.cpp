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
#include "model/tokenizer/merge_table.h"
#include "model/tokenizer/piece_cache.h"
#include "model/tokenizer/splitter.h"
#include "model/tokenizer/tokenizer_spec.h"

namespace triax::model {
namespace {

size_t byte_pair(char left, char right) {
  return static_cast<uint8_t>(left) << 8 | static_cast<uint8_t>(right);
}

// Finds a tokenizer's added tokens in text: the leftmost, and of those the longest.
class AddedTokenFinder {
 public:
  struct Match {
    size_t begin = 0;
    size_t end = 0;
    int32_t id = 0;
  };

  // Keeps either the tokens that are matched after normalisation, or those matched before it.
  AddedTokenFinder(const TokenizerSpec& spec, bool normalized);

  // A special token is skipped whole, so it stays text.
  std::optional<Match> find(std::string_view text) const;

  // Whether some token has these two bytes side by side.
  bool spans(char left, char right) const;

  // Sorted by text. Empty if all are special, since nothing is then looked for.
  const std::vector<AddedToken>& tokens() const { return tokens_; }

 private:
  const AddedToken* longest_prefix(std::string_view text) const;

  std::vector<AddedToken> tokens_;
  std::bitset<1 << 16> openings_;  // the pairs of bytes with which a match can start
  std::bitset<1 << 16> neighbours_;
};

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

// Hands the text between added tokens to `encode_text`, and appends the tokens' own ids.
template <typename EncodeText>
void encode_around(const AddedTokenFinder& finder, std::string_view text, std::vector<int32_t>& ids,
                   const EncodeText& encode_text) {
  while (const auto match = finder.find(text)) {
    encode_text(text.substr(0, match->begin));
    ids.push_back(match->id);
    text.remove_prefix(match->end);
  }
  encode_text(text);
}

bool is_word_character(int32_t code) {
  const CharacterClass kind = class_of(code);
  return kind == CharacterClass::letter || kind == CharacterClass::number;
}

}  // namespace

struct Tokenizer::Tables {
  explicit Tables(TokenizerSpec source)
      : spec(std::move(source)),
        merges(spec),
        raw_added(spec, false),
        normalized_added(spec, true) {
    std::map<int32_t, std::string_view> added;
    for (const AddedToken& token : spec.added_tokens) added[token.id] = token.text;
    const int32_t size =
        std::max(spec.vocabulary.end_id(), added.empty() ? 0 : added.rbegin()->first + 1);
    for (int32_t id = 0; id < size; ++id) {
      const std::string_view spelling = spec.vocabulary.spelling(id);
      append_spelled_bytes(spelling, bytes);
      if (spelling.empty() && added.contains(id)) bytes += added[id];
      byte_offsets.push_back(bytes.size());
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
    return left >= 0 && right >= 0 && left != right && is_word_character(left) &&
           !is_word_character(right) && (!spec.split.add_prefix_space || right == ' ') &&
           (!spec.nfc || (is_stable_under_nfc(left) && is_stable_under_nfc(right) &&
                          (normalized_added.tokens().empty() || right <= ' '))) &&
           !raw_added.spans(place[-1], place[0]) && !normalized_added.spans(place[-1], place[0]);
  }

  TokenizerSpec spec;
  MergeTable merges;
  AddedTokenFinder raw_added;
  AddedTokenFinder normalized_added;
  std::string bytes;                      // of all tokens, by id
  std::vector<uint32_t> byte_offsets{0};  // one more than there are ids
};

Tokenizer Tokenizer::load(const Path& path) { return Tokenizer(read_tokenizer(path)); }

Tokenizer::Tokenizer(TokenizerSpec spec) : tables_(std::make_shared<Tables>(std::move(spec))) {}

int64_t Tokenizer::vocab_size() const { return std::ssize(tables_->byte_offsets) - 1; }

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
  for (const AddedTokenFinder* finder : {&tables_->raw_added, &tables_->normalized_added}) {
    hashed.number(finder->tokens().size());
    for (const AddedToken& token : finder->tokens()) hashed.number(2 * token.id + token.special);
  }
  hashed.number(spec.split.patterns.size());
  for (const std::string& pattern : spec.split.patterns) hashed.text(pattern);
  for (const bool setting :
       {spec.nfc, spec.split.add_prefix_space, spec.split.gpt2_pattern, spec.ignore_merges}) {
    hashed.number(setting);
  }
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

bool Tokenizer::is_special(int32_t id) const {
  return std::ranges::any_of(tables_->spec.added_tokens, [&](const AddedToken& token) {
    return token.id == id && token.special;
  });
}

std::optional<int32_t> Tokenizer::find_token(std::string_view text) const {
  const std::vector<AddedToken>& added = tables_->spec.added_tokens;
  const auto token = std::ranges::find(added, text, &AddedToken::text);
  if (token != added.end()) return token->id;
  return tables_->spec.vocabulary.find(spell_bytes(text));
}

std::vector<int32_t> Tokenizer::encode(std::string_view text) const {
  std::vector<int32_t> ids;
  Encoder(*this).encode(text, ids);
  return ids;
}

std::string_view Tokenizer::token_bytes(int32_t id) const {
  if (id < 0 || id >= vocab_size()) return {};
  const uint32_t* offsets = &tables_->byte_offsets[id];
  return {tables_->bytes.data() + offsets[0], offsets[1] - offsets[0]};
}

std::optional<size_t> Tokenizer::last_safe_cut(std::string_view text) const {
  if (!splits_after_words(tables_->spec.split)) return std::nullopt;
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

std::string Tokenizer::to_json(bool with_frame) const {
  return write_tokenizer(tables_->spec, with_frame);
}

struct Encoder::State {
  explicit State(std::shared_ptr<const Tokenizer::Tables> shared)
      : tables(std::move(shared)),
        splitter(tables->spec.split),
        cache([this](std::span<const std::string_view> pieces, PieceIds& encoded) {
          tables->encode_pieces(pieces, encoded);
        }) {}

  void encode(std::string_view text, std::vector<int32_t>& ids) {
    encode_around(tables->raw_added, text, ids, [&](std::string_view raw) {
      const std::string_view normal = tables->spec.nfc ? to_nfc(raw, normalized) : raw;
      encode_around(tables->normalized_added, normal, ids,
                    [&](std::string_view plain) { cache.encode(splitter.split(plain), ids); });
    });
  }

  std::shared_ptr<const Tokenizer::Tables> tables;
  Splitter splitter;
  PieceCache cache;
  std::string normalized;
};

Encoder::Encoder(const Tokenizer& tokenizer) : state_(std::make_unique<State>(tokenizer.tables_)) {}
Encoder::Encoder(Encoder&&) noexcept = default;
Encoder& Encoder::operator=(Encoder&&) noexcept = default;
Encoder::~Encoder() = default;

void Encoder::encode(std::string_view text, std::vector<int32_t>& ids) {
  if (std::ssize(text) > max_encoded_bytes) {
    throw InputError("the text is longer than {}, the limit; split it",
                     format_bytes(max_encoded_bytes));
  }
  if (const auto offset = find_invalid_utf8(text)) {
    throw InputError("the text is not valid UTF-8 at byte {}; convert it to UTF-8", *offset + 1);
  }
  const size_t size_before = ids.size();
  try {
    state_->encode(text, ids);
  } catch (const InputError&) {
    ids.resize(size_before);
    throw;
  }
}

}  // namespace triax::model
