// What a tokenizer's files say, as plain data, and the reading and writing of those files.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "model/tokenizer/tokenizer.h"
#include "model/tokenizer/vocabulary.h"

namespace triax::model {

// The special tokens that end a document, the preferred one first.
constexpr std::array<std::string_view, 4> end_of_document_names = {
    "<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>"};

struct Merge {
  int32_t left = 0;
  int32_t right = 0;
  int32_t merged = 0;
};

// A token that is looked for in the text before splitting; a special one only on request.
struct AddedToken {
  int32_t id = 0;
  std::string text;
  bool special = false;
  bool normalized = false;   // looked for after the normalizer, not before
  bool single_word = false;  // only a special token may have it
  bool lstrip = false;
  bool rstrip = false;
};

// Cuts the pieces so far before and after each match of a regular expression.
struct SplitStep {
  enum class Keep : uint8_t { all, matches, gaps };

  std::string pattern;
  Keep keep = Keep::all;
};

// How text is split into the pieces within which merges apply, in this order.
struct SplitRules {
  std::vector<SplitStep> steps;
  bool add_prefix_space = false;  // to each piece so far that does not start with one
  bool gpt2_pattern = true;
};

// BPE over the characters of unsplit text, in which "▁" spells a space. A character without a token
// falls back to those of its bytes, such as "<0x0A>".
struct SentencePieceRules {
  enum class Prefix : uint8_t { never, first, always };

  bool normalizer_replaces = false;  // else the spaces are replaced after the normalizer
  bool normalizer_prepends = false;  // a space, to the text and after each added token
  // Where Metaspace adds a space unless there is one: first in the text, or after added tokens too.
  Prefix prefix = Prefix::never;
  bool splits_before_spaces = false;

  bool adds_space() const { return normalizer_prepends || prefix != Prefix::never; }
};

struct TokenizerSpec {
  Vocabulary vocabulary;
  std::vector<Merge> merges;  // by rank
  std::vector<AddedToken> added_tokens;
  bool nfc = false;
  SplitRules split;
  std::optional<SentencePieceRules> sentencepiece;  // in place of byte-level BPE and those two
  bool ignore_merges = false;  // a piece that is in the vocabulary is one token
  // JSON, kept for export. It only puts special tokens around a text, which encoding never does.
  std::string post_processor = "null";
  TextFrame frame;  // what it puts there
};

// See Tokenizer::load.
TokenizerSpec read_tokenizer(const Path& path);

// The text of a tokenizer.json. `frame` takes the place of the spec's, and has at most a start
// token.
std::string write_tokenizer(const TokenizerSpec& spec, const std::optional<TextFrame>& frame = {});

}  // namespace triax::model
