// Loading, saving and refusing tokenizer files, and agreement with Hugging Face's tokenizers.
#include <fmt/core.h>

#include <iterator>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "base/hash.h"
#include "model/tokenizer/text_support.h"
#include "model/tokenizer/tokenizer_spec.h"

namespace triax::testing {
namespace {

using namespace model;

constexpr std::string_view tiny_vocabulary =
    R"({"a": 0, "b": 1, "Ġ": 2, "ab": 3, "Ġab": 4, "<|endoftext|>": 5})";
constexpr std::string_view tiny_merges = "#version: 0.2\na b\nĠ ab\n";

std::string tiny_json() {
  return fmt::format(R"({{"truncation": null, "padding": null, "normalizer": null,
    "added_tokens": [{{"id": 5, "content": "<|endoftext|>", "special": true}}],
    "pre_tokenizer": {{"type": "ByteLevel", "add_prefix_space": false}},
    "model": {{"type": "BPE", "dropout": null, "vocab": {}, "merges": [["a", "b"], "Ġ ab"]}}}})",
                     tiny_vocabulary);
}

std::string with_split(std::string_view step) {
  return replaced(tiny_json(), R"({"type": "ByteLevel", "add_prefix_space": false})",
                  fmt::format(R"({{"type": "Sequence", "pretokenizers": [{}, {}]}})", step,
                              R"({"type": "ByteLevel"})"));
}

std::string with_pattern(std::string_view regex) {
  return with_split(fmt::format(
      R"({{"type": "Split", "pattern": {{"Regex": "{}"}}, "behavior": "Isolated"}})", regex));
}

std::string with_added(std::string_view token) {
  return replaced(tiny_json(), "true}]", fmt::format("true}}, {}]", token));
}

TEST(TokenizerFiles, EveryFormOfOneVocabularyHasThePinnedHash) {
  const TemporaryFolder folder;
  folder.write("hub/vocab.json", tiny_vocabulary);
  folder.write("hub/merges.txt", tiny_merges);
  folder.write("openai/encoder.json", tiny_vocabulary);
  folder.write("openai/vocab.bpe", tiny_merges);
  folder.write("saved [é]/tiny-vocab.json", fmt::format("\ufeff{}\r\n", tiny_vocabulary));
  folder.write("saved [é]/tiny-merges.txt", "\ufeffa b \r\n\r\nĠ ab");
  folder.write("json/tokenizer.json", tiny_json());
  folder.write("again.json", Tokenizer::load(folder / "hub").to_json());
  for (const char* name :
       {"hub", "openai", "saved [é]", "json", "json/tokenizer.json", "again.json"}) {
    const Tokenizer tokenizer = Tokenizer::load(folder / name);
    EXPECT_EQ(tokenizer.hash(), "4b582107eb949db7") << name;
    EXPECT_EQ(tokenizer.vocab_size(), 6);
    EXPECT_EQ(tokenizer.end_of_document(), 5);
    EXPECT_EQ(tokenizer.encode("ab ab b"), (std::vector{3, 4, 2, 1}));
    EXPECT_EQ(tokenizer.token_bytes(4), " ab");
    EXPECT_EQ(tokenizer.token_bytes(6), "");
  }
}

TEST(TokenizerFiles, EachSettingChangesTheHashAndSurvivesSaving) {
  std::set<std::string> hashes;
  const std::vector<std::string> files = {
      tiny_json(),
      replaced(tiny_json(), R"("a": 0, "b": 1)", R"("a": 1, "b": 0)"),
      replaced(tiny_json(), R"(["a", "b"], "Ġ ab")", R"("Ġ ab", "a b")"),
      replaced(tiny_json(), R"("normalizer": null)", R"("normalizer": {"type": "NFC"})"),
      replaced(tiny_json(), R"(space": false)", R"(space": true)"),
      replaced(tiny_json(), R"(space": false)", R"(space": false, "use_regex": false)"),
      replaced(tiny_json(), R"("dropout": null)", R"("ignore_merges": true)"),
      with_split(R"({"type": "Digits"})"),
      with_added(R"({"id": 6, "content": "b\"\n", "special": true})"),
      with_added(R"({"id": 6, "content": "b\"\n"})"),
      with_added(R"({"id": 6, "content": "b\"\n", "normalized": false})")};
  std::string all;
  for (const std::string& json : files) {
    const Tokenizer tokenizer = load_json(json);
    EXPECT_EQ(load_json(tokenizer.to_json()).hash(), tokenizer.hash()) << json;
    EXPECT_TRUE(hashes.insert(tokenizer.hash()).second) << json;
    all += tokenizer.hash();
  }
  EXPECT_EQ(hash_text(all), "194e6190483507df");  // pins how each setting is hashed
}

TEST(TokenizerFiles, UnsupportedSettingsAndDamageAreRefusedByName) {
  const auto changed = [](std::string_view from, std::string_view to) {
    return replaced(tiny_json(), from, to);
  };
  const std::string_view dropout = R"("dropout": null)";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {changed("BPE", "Unigram"), "model Unigram"},
      {changed(dropout, R"("dropout": 0.1)"), "dropout"},
      {changed(dropout, R"("byte_fallback": true)"), "byte_fallback"},
      {changed(dropout, R"("unk_token": "a")"), "unk_token"},
      {changed(dropout, R"("end_of_word_suffix": "</w>")"), "end_of_word_suffix"},
      {changed(dropout, R"("continuing_subword_prefix": "##")"), "continuing_subword_prefix"},
      {changed(R"("normalizer": null)", R"("normalizer": {"type": "NFKC"})"), "normalizer NFKC"},
      {changed("ByteLevel", "Metaspace"), "pre_tokenizer Metaspace"},
      {with_split(R"({"type": "Punctuation"})"), "pre_tokenizer Punctuation"},
      {replaced(with_pattern("a"), "Isolated", "Contiguous"), "Contiguous"},
      {with_pattern("a{,3}"), "{, in the pre_tokenizer's pattern"},
      {with_pattern("a{1,3}+"), "}+ in the pre_tokenizer's pattern"},
      {with_pattern(R"(\\p{Han})"), R"(\p{Han} in)"},
      {with_pattern("a$"), "$ in"},
      {with_pattern("(a"), "is invalid"},
      {with_added(R"({"id": 6, "content": "x", "single_word": true})"), "single_word"},
      {with_added(R"({"id": 9, "content": "x"})"), "would give it 6"},
      {changed(R"("b": 1)", R"("b": 0)"), "twice"},
      {changed(R"("b": 1)", R"("b": 4000000000)"), "from 0 to 1,999,999"},
      {changed("Ġ ab", "b a"), "needs the token \"ba\""},
      {tiny_json().substr(0, 200), "not a valid tokenizer file"},
      {std::string(tiny_vocabulary), "give their folder"}};
  for (const auto& each : cases) {
    const std::string message = refusal([&] { load_json(each.first); });
    EXPECT_THAT(message, HasSubstr("tokenizer.json: "));
    EXPECT_THAT(message, HasSubstr(each.second));
  }
}

TEST(TokenizerFiles, APairFollowsTheSettingsBesideItOrIsRefused) {
  const TemporaryFolder folder;
  const auto load = [&] { return Tokenizer::load(folder.path()); };
  EXPECT_THAT(refusal(load), HasSubstr("has no tokenizer.json"));
  folder.write("vocab.json", tiny_vocabulary);
  folder.write("merges.txt", "");
  EXPECT_THAT(refusal(load), HasSubstr("merges.txt: is empty"));
  folder.write("merges.txt", "#version: 0.2\na b\nab\n");
  EXPECT_THAT(refusal(load), HasSubstr("merges.txt: line 3"));
  folder.write("merges.txt", tiny_merges);
  folder.write("tokenizer_config.json",
               R"({"add_prefix_space": true, "added_tokens_decoder": {"6": {"content": "x"}}})");
  EXPECT_EQ(load().encode("abx"), (std::vector{4, 6}));
  folder.write("tokenizer_config.json", R"({"tokenizer_class": "Qwen2Tokenizer"})");
  EXPECT_THAT(refusal(load), HasSubstr("tokenizer_class Qwen2Tokenizer"));
  folder.write("old-vocab.json", tiny_vocabulary);
  folder.write("old-merges.txt", tiny_merges);
  EXPECT_THAT(refusal(load), HasSubstr("several vocabularies"));
}

TEST(TokenizerFiles, SavedTruncationAndPaddingAreIgnored) {
  const Tokenizer tokenizer = load_json(
      replaced(tiny_json(), R"("truncation": null, "padding": null)",
               R"("truncation": {"max_length": 2}, "padding": {"strategy": {"Fixed": 9}})"));
  EXPECT_EQ(tokenizer.encode("ab ab b"), (std::vector{3, 4, 2, 1}));
  EXPECT_EQ(tokenizer.hash(), load_json(tiny_json()).hash());
}

TEST(TokenizerFiles, ASplitThatRemovesKeepsItsMatchesOnlyIfInverted) {
  const auto with = [](std::string_view settings) {
    return load_json(replaced(with_pattern("ab?"), R"("Isolated")", settings));
  };
  const Tokenizer inverted = with(R"("Removed", "invert": true)");
  EXPECT_EQ(inverted.encode("b ab?a b"), (std::vector{3, 0}));
  EXPECT_EQ(inverted.encode("bb"), std::vector<int32_t>());
  EXPECT_EQ(with(R"("Removed")").encode("b abb"), (std::vector{1, 2, 1}));
  EXPECT_EQ(load_json(inverted.to_json()).hash(), inverted.hash());
  EXPECT_NE(inverted.hash(), with(R"("Isolated")").hash());
  EXPECT_NE(inverted.hash(), with(R"("Removed")").hash());
}

TEST(TokenizerFiles, APairTakesItsAddedTokensAndWhatPythonWrites) {
  const TemporaryFolder folder;
  folder.write("vocab.json", tiny_vocabulary);
  folder.write("merges.txt", tiny_merges);
  folder.write("tokenizer_config.json", R"({"model_max_length": 1000000000000000019884624838656,
      "spare": [NaN, -Infinity, "\" NaN"], "add_bos_token": true, "bos_token": "a"})");
  folder.write("special_tokens_map.json",
               R"({"bos_token": {"content": "bab"}, "additional_special_tokens": ["bb"]})");
  folder.write("added_tokens.json", R"({"bab": 9, "aa": 6, "bb": 7})");
  const Tokenizer tokenizer = Tokenizer::load(folder.path());
  EXPECT_EQ(tokenizer.start_token(), 8);
  EXPECT_EQ(tokenizer.encode("aabb"), (std::vector{6, 1, 1}));
  EXPECT_EQ(tokenizer.encode("aabb", SpecialText::becomes_token), (std::vector{6, 7}));
  EXPECT_EQ(load_json(tokenizer.to_json()).start_token(), 8);
}

TEST(Tokenizer, ReadsSpecialTokensOnRequestWithTheirSettings) {
  const auto ids = [](std::string_view setting, std::string_view text) {
    const std::string token =
        fmt::format(R"({{"id": 6, "content": "bb", "special": true, "{}": true}})", setting);
    return load_json(with_added(token)).encode(text, SpecialText::becomes_token);
  };
  EXPECT_EQ(ids("lstrip", "a  bb a"), (std::vector{0, 6, 2, 0}));
  EXPECT_EQ(ids("rstrip", "a bb  a<|endoftext|>"), (std::vector{0, 2, 6, 0, 5}));
  EXPECT_EQ(ids("single_word", "bba bb"), (std::vector{1, 1, 0, 2, 6}));
}

TEST(Tokenizer, NamesACharacterWithAByteThatHasNoToken) {
  const Tokenizer tokenizer =
      load_json(replaced(train_on("", 257).to_json(), spell_byte(0xa9), "unused"));
  for (const std::string& text : {std::string("café"), repeated("a", 99) + "é"}) {
    EXPECT_THAT(refusal([&] { tokenizer.encode(text); }),
                HasSubstr("byte 0xa9 of the character U+00E9"));
  }
}

TEST(Gpt2, GivesTheKnownIdsAndKeepsSpecialTokensAsText) {
  SKIP_WITHOUT(shared_path("tokenizer/gpt2"));
  const Tokenizer gpt2 = Tokenizer::load(shared_path("tokenizer/gpt2"));
  EXPECT_EQ(gpt2.vocab_size(), 50257);
  EXPECT_EQ(gpt2.end_of_document(), 50256);
  EXPECT_EQ(gpt2.find_token("\n"), 198);
  EXPECT_EQ(gpt2.encode("Hello, world!"), (std::vector{15496, 11, 995, 0}));
  EXPECT_EQ(gpt2.encode("<|endoftext|>"), (std::vector{27, 91, 437, 1659, 5239, 91, 29}));
  // The tokenizer.json of openai-community/gpt2 has this hash too.
  EXPECT_EQ(gpt2.hash(), "40ad1b913ed62514");
  EXPECT_EQ(load_json(gpt2.to_json()).hash(), gpt2.hash());
}

// Web text in six languages, and the corners of each setting.
class HuggingFace : public ::testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(peer_python());
    SKIP_WITHOUT(shared_path("text/hplt-v2"));
    for (const Path& file : expand_glob(shared_path("text/hplt-v2/*.tsv"))) {
      const std::string all = read_file(file);
      text_ += all.substr(0, all.find('\n', 20'000));
    }
    text_ +=
        "x<|endoftext|>y oftex<tool_call>z I'LL we'll 1234567 ½² e\u0301 \u212b \u1100\u1161 " +
        std::string(61, ' ') + "a\x04n\u180e \u0085 \r\n\r\n!?\n\n  \t😀  ";
    folder_.write("text", text_);
  }

  // Hugging Face gives our ids for the file and for our copy of it, and we read its copy.
  void expect_agreement(const std::string& json) const {
    const Tokenizer tokenizer = load_json(json);
    for (const std::string& file : std::set{json, tokenizer.to_json()}) {
      folder_.write("ours.json", file);
      const Outcome outcome =
          run_program({peer_python(), source_path("tests/model/tokenizer/tokenizers_peer.py"),
                       "ours.json", "text", "theirs.json"},
                      folder_.path());
      ASSERT_EQ(outcome.status, 0) << outcome.err;
      std::istringstream numbers(outcome.out);
      EXPECT_EQ(tokenizer.encode(text_), std::vector(std::istream_iterator<int32_t>(numbers), {}));
      EXPECT_EQ(Tokenizer::load(folder_ / "theirs.json").hash(), tokenizer.hash());
    }
  }

  TokenizerSpec trained_spec() const {
    return read_tokenizer(folder_.write("trained.json", train_on(text_, 3000).to_json()));
  }

  static void add_token(TokenizerSpec& spec, const std::string& text, bool normalized) {
    int32_t next_id = 0;
    for (const AddedToken& token : spec.added_tokens) next_id = std::max(next_id, token.id + 1);
    spec.added_tokens.push_back(
        {spec.vocabulary.find(text).value_or(next_id), text, false, normalized});
  }

  TemporaryFolder folder_;
  std::string text_;
};

// In parts of about 100 bytes.
std::vector<int32_t> encode_in_parts(const Tokenizer& tokenizer, std::string_view text,
                                     int& parts) {
  Encoder encoder(tokenizer, SpecialText::becomes_token);
  std::vector<int32_t> ids;
  for (size_t size = 100; size < text.size(); size += 100) {
    const std::optional<size_t> cut = tokenizer.last_safe_cut(text.substr(0, size));
    if (!cut) continue;
    encoder.encode(text.substr(0, *cut), ids, parts++ > 0);
    text.remove_prefix(*cut);
    size = 0;
  }
  encoder.encode(text, ids, parts > 0);
  return ids;
}

TEST_F(HuggingFace, AgreesOnEachFormOfMistralsSentencePieceVocabulary) {
  const Path model = source_path("build/test-files/mistral_common/data/tokenizer.model.v1");
  SKIP_WITHOUT(torch_python());
  SKIP_WITHOUT(model);
  text_ += "<s>a</s> <s> b▁▁c ▁<tool_call> \n d<tool_call> 𒀀ꙮ <0x41>" + repeated("長", 90) +
           repeated("ab", 90);
  folder_.write("text", text_);
  const Outcome outcome = run_program(
      {torch_python(), source_path("tests/model/tokenizer/sentencepiece_peer.py"), model},
      folder_.path());
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  std::set<std::string> hashes;
  for (const std::string form : {"mistral", "llama2", "phi3", "gemma", "split"}) {
    SCOPED_TRACE(form);
    const Tokenizer tokenizer = Tokenizer::load(folder_ / (form + ".json"));
    std::istringstream numbers(read_file(folder_ / (form + ".ids")));
    const std::vector theirs(std::istream_iterator<int32_t>(numbers), {});
    EXPECT_TRUE(tokenizer.encode(text_, SpecialText::becomes_token) == theirs);
    int parts = 0;
    EXPECT_TRUE(encode_in_parts(tokenizer, text_, parts) == theirs);
    EXPECT_GT(parts, 500);
    expect_agreement(read_file(folder_ / (form + ".json")));
    hashes.insert(tokenizer.hash());

    const std::vector<int32_t> ids = tokenizer.encode("A  b\n𒀀");
    EXPECT_EQ(std::string(tokenizer.opening_bytes(ids[0])) +
                  decode(tokenizer, {ids.begin() + 1, ids.end()}),
              "A  b\n𒀀");
  }
  EXPECT_EQ(hashes.size(), 5);
}

TEST_F(HuggingFace, AgreesOnPythias) {
  const Path model = hub_model("EleutherAI/pythia-70m");
  SKIP_WITHOUT(model);
  expect_agreement(read_file(model / "tokenizer.json"));
}

TEST_F(HuggingFace, AgreesOnWhatWeTrain) { expect_agreement(train_on(text_, 3000).to_json()); }

TEST_F(HuggingFace, AgreesOnPrefixSpacesBetweenAddedTokens) {
  TokenizerSpec spec = trained_spec();
  spec.split.add_prefix_space = true;
  add_token(spec, "<tool_call>", false);
  expect_agreement(write_tokenizer(spec));
}

TEST_F(HuggingFace, AgreesOnTheSettingsOfGptNeoX) {
  TokenizerSpec spec = trained_spec();
  spec.nfc = true;
  for (int spaces = 24; spaces > 1; --spaces) add_token(spec, std::string(spaces, ' '), true);
  expect_agreement(write_tokenizer(spec));
}

TEST_F(HuggingFace, AgreesOnTheSettingsOfSmolLm2) {
  TokenizerSpec spec = trained_spec();
  spec.split.steps = {{"digits"}};
  auto file = nlohmann::json::parse(write_tokenizer(spec));
  file["pre_tokenizer"]["pretokenizers"][0] = {{"type", "Digits"}, {"individual_digits", true}};
  const std::string json = file.dump();
  expect_agreement(json);
}

TEST_F(HuggingFace, AgreesOnSplitsThatRemoveText) {
  TokenizerSpec spec = trained_spec();
  spec.split.steps = {{R"( ?\p{L}+|\p{N}{1,3}|\n)", SplitStep::Keep::matches},
                      {"th", SplitStep::Keep::gaps}};
  expect_agreement(write_tokenizer(spec));
}

TEST_F(HuggingFace, AgreesOnTheSettingsOfLlama3) {
  TokenizerSpec spec = trained_spec();
  spec.split = {.steps = {{llama_3_pattern}}, .gpt2_pattern = false};
  spec.ignore_merges = true;
  spec.merges.resize(2000);  // the later tokens can now be reached only whole
  expect_agreement(write_tokenizer(spec));
}

TEST_F(HuggingFace, AgreesOnTheSettingsOfQwen2) {
  TokenizerSpec spec = trained_spec();
  spec.split = {.steps = {{replaced(llama_3_pattern, "{1,3}", "")}}, .gpt2_pattern = false};
  spec.nfc = true;
  add_token(spec, "<tool_call>", false);
  add_token(spec, "oftex", false);  // also inside a special token
  expect_agreement(write_tokenizer(spec));
}

TEST(BpeTrainer, LearnsWhatHuggingFacesTrainerLearns) {
  const Path plays = shared_path("text/tinyshakespeare/input.txt");
  SKIP_WITHOUT(plays);
  // Of the file from BpeTrainer in tokenizers 0.23.3, with the byte alphabet, 2,999 tokens and then
  // <|endoftext|>. Version 1.0 has no trainer.
  EXPECT_EQ(train_on(read_file(plays), 3000).hash(), "7306e39067581cc7");
}

}  // namespace
}  // namespace triax::testing
