// Byte-level or SentencePiece-style BPE that gives the ids of Hugging Face's tokenizers. Encoding
// adds no special token, and text that spells one stays text unless the caller asks otherwise.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace triax::model {

struct TokenizerSpec;

// The special tokens that a tokenizer's post-processor asks for around every text.
struct TextFrame {
  std::vector<int32_t> before;
  std::vector<int32_t> after;
  bool understood = true;

  bool operator==(const TextFrame&) const = default;
};

// Where a text spells a token, with any white space that the token swallows.
struct TokenMatch {
  size_t begin = 0;
  size_t end = 0;
  int32_t id = 0;
};

// What becomes of text that spells a special token.
enum class SpecialText : uint8_t { stays_text, becomes_token };

// Immutable, so safe from any thread. Copies share their tables.
class Tokenizer {
 public:
  // Takes a tokenizer.json, or a folder with one or with a pair of files: [PREFIX]vocab.json and
  // [PREFIX]merges.txt, or [PREFIX]encoder.json and [PREFIX]vocab.bpe. Throws InputError for a
  // damaged file or a setting that is not supported.
  static Tokenizer load(const Path& path);

  explicit Tokenizer(TokenizerSpec spec);

  const TokenizerSpec& spec() const;

  int64_t vocab_size() const;  // the largest id + 1, added tokens included

  // A copy for a model whose embedding has `rows` rows. It refuses text that needs a later id.
  Tokenizer limited_to(int64_t rows) const;
  int64_t usable_ids() const { return usable_ids_; }  // vocab_size(), unless it is limited
  int64_t ordinary_ids() const;                       // the largest id + 1, without added tokens

  // A copy with one more added token. Throws InputError if the text is a token already.
  Tokenizer with_token(const std::string& text, bool special) const;
  // Whether it is `base` with more added tokens.
  bool extends(const Tokenizer& base) const;

  // Depends on the tokens, merges and settings, not on the files' form. Users' files store it, so
  // it must never change.
  std::string hash() const;

  std::optional<int32_t> end_of_document() const;  // <|endoftext|> or its like

  const TextFrame& frame() const;
  std::optional<int32_t> start_token() const;  // if the frame has just one before the text
  bool is_special(int32_t id) const;

  // The first special token that the text spells.
  std::optional<TokenMatch> find_special(std::string_view text) const;
  // Whether the text after a special token gets a space before it, as a whole text does.
  bool adds_space_after_tokens() const;

  // The id of the one token, special or not, whose text this is.
  std::optional<int32_t> find_token(std::string_view text) const;

  // Throws InputError unless the text is UTF-8 whose every byte has a token. For many texts, an
  // Encoder is far quicker.
  std::vector<int32_t> encode(std::string_view text,
                              SpecialText special = SpecialText::stays_text) const;

  // Empty for an id without a token. A token may hold part of a character: see Utf8Stream.
  std::string_view token_bytes(int32_t id) const;

  // The same for a text's first token, without a space that the tokenizer puts before the text.
  std::string_view opening_bytes(int32_t id) const;

  // The last place found, if any, at which encoding the two sides apart gives the ids of the whole,
  // whatever text follows. The second side `continues` the first.
  std::optional<size_t> last_safe_cut(std::string_view text) const;

  // A tokenizer.json. `frame` takes the place of its own, and has at most a start token.
  std::string to_json(const std::optional<TextFrame>& frame = {}) const;

 private:
  friend class Encoder;
  struct Tables;
  std::shared_ptr<const Tables> tables_;
  int64_t usable_ids_;
};

// Encodes for one thread, and remembers the words that it has met.
class Encoder {
 public:
  explicit Encoder(const Tokenizer& tokenizer, SpecialText special = SpecialText::stays_text);
  Encoder(Encoder&&) noexcept;
  Encoder& operator=(Encoder&&) noexcept;
  ~Encoder();

  // Appends the ids that Tokenizer::encode gives, or none if it throws InputError. A text that
  // `continues` an earlier one gets no space before it.
  void encode(std::string_view text, std::vector<int32_t>& ids, bool continues = false);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace triax::model
