// A tokenizer and its chat template, as llama.cpp reads them.
#include <algorithm>

#include "model/gguf/metadata.h"
#include "model/tokenizer/sentencepiece.h"
#include "model/tokenizer/splitter.h"

namespace triax::model {
namespace {

enum TokenKind : uint8_t { normal = 1, control = 3, user = 4, unused = 5, byte = 6 };

// llama.cpp has its patterns in code, and knows each by the name of a model.
std::string_view splitting_name(const TokenizerSpec& spec) {
  const SplitRules& rules = spec.split;
  std::string patterns;
  for (const SplitStep& step : rules.steps)
    patterns += step.keep == SplitStep::Keep::gaps ? "?" : step.pattern;
  if (rules.gpt2_pattern) patterns += gpt2_pattern_source;
  if (!rules.add_prefix_space) {
    if (patterns == llama3_pattern_source) return spec.ignore_merges ? "llama-bpe" : "dbrx";
    if (patterns == qwen2_pattern_source && !spec.ignore_merges) return "qwen2";
    if (patterns == gpt2_pattern_source && !spec.ignore_merges) return "gpt-2";
    if (patterns == R"(\p{N})" + std::string(gpt2_pattern_source) && !spec.ignore_merges)
      return "smollm";
  }
  throw InputError(
      "GGUF export takes tokenizers that split text as GPT-2, Llama 3, Qwen 2, OLMo 2 or SmolLM "
      "do, "
      "or as SentencePiece does, and this one's pre_tokenizer is none of those");
}

void write_tokens(const StoredModel& model, GgufMetadata& metadata) {
  const TokenizerSpec& spec = model.tokenizer.spec();
  std::vector<std::string> texts;
  std::vector<int32_t> kinds;
  for (int32_t id = 0; id < model.config.vocab; ++id) {
    const std::string_view spelling = spec.vocabulary.spelling(id);
    texts.push_back(spelling.empty() ? fmt::format("[PAD{}]", id) : std::string(spelling));
    kinds.push_back(spelling.empty()                                   ? unused
                    : spec.sentencepiece && fallback_byte_of(spelling) ? byte
                                                                       : normal);
  }
  for (const AddedToken& token : spec.added_tokens) {
    if (token.id >= model.config.vocab) continue;
    texts[token.id] = token.special ? token.text : model.tokenizer.token_bytes(token.id);
    kinds[token.id] = token.special ? control : user;
  }
  metadata.list("tokenizer.ggml.tokens", texts);
  metadata.list("tokenizer.ggml.token_type", kinds);
}

// llama.cpp's SentencePiece joins first the pair that makes the token with the highest score.
void write_scores(const StoredModel& model, GgufMetadata& metadata) {
  const TokenizerSpec& spec = model.tokenizer.spec();
  std::vector<float> scores(model.config.vocab, -1e9F);
  for (size_t rank = spec.merges.size(); rank-- > 0;)
    scores[spec.merges[rank].merged] = -static_cast<float>(rank);
  metadata.text("tokenizer.ggml.model", "llama");
  metadata.text("tokenizer.ggml.pre", "default");
  metadata.list("tokenizer.ggml.scores", scores);
  metadata.flag("tokenizer.ggml.add_space_prefix", spec.sentencepiece->adds_space());
}

void write_merges(const TokenizerSpec& spec, GgufMetadata& metadata) {
  std::vector<std::string> merges;
  merges.reserve(spec.merges.size());
  for (const Merge& merge : spec.merges) {
    merges.push_back(fmt::format("{} {}", spec.vocabulary.spelling(merge.left),
                                 spec.vocabulary.spelling(merge.right)));
  }
  metadata.text("tokenizer.ggml.model", "gpt2");
  metadata.text("tokenizer.ggml.pre", splitting_name(spec));
  metadata.list("tokenizer.ggml.merges", merges);
}

}  // namespace

void describe_tokenizer(const StoredModel& model, GgufMetadata& metadata) {
  const TokenizerSpec& spec = model.tokenizer.spec();
  spec.sentencepiece ? write_scores(model, metadata) : write_merges(spec, metadata);
  write_tokens(model, metadata);

  const SpecialTokens& special = model.special;
  const auto write_id = [&](const char* role, std::optional<int32_t> id) {
    if (id) metadata.size(fmt::format("tokenizer.ggml.{}_token_id", role), *id);
  };
  // Templates print these two.
  const Companions named = named_tokens(model.stored_tokenizer());
  const auto id_of = [&](const char* name) {
    return named.contains(name) ? model.tokenizer.find_token(named.at(name)) : std::nullopt;
  };
  write_id("bos", special.start ? special.start : id_of("bos_token"));
  const std::optional<int32_t> end =
      id_of("eos_token") ? id_of("eos_token") : special.end_of_document;
  write_id("eos", end);
  std::vector<int32_t> others = special.stops;
  std::erase(others, end);
  if (!others.empty()) write_id("eot", others.back());
  if (others.size() > 1) write_id("eom", others[others.size() - 2]);
  metadata.flag("tokenizer.ggml.add_bos_token", special.start.has_value());
  metadata.flag("tokenizer.ggml.add_eos_token", false);
  if (const auto source = find_chat_template(model.companions, model.folder)) {
    metadata.text("tokenizer.chat_template", source->text);
  }
}

}  // namespace triax::model
