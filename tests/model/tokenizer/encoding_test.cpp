// Splitting, merging, caching and cutting, each against a plainer way to the same result.
#include <fmt/core.h>
#include <rapidcheck.h>

#include <algorithm>

#include "base/random.h"
#include "base/unicode.h"
#include "model/tokenizer/splitter.h"
#include "model/tokenizer/text_support.h"
#include "model/tokenizer/tokenizer_spec.h"

namespace triax::testing {
namespace {

using namespace model;

// Every class of character in every width, and whatever else the patterns single out.
const std::vector<std::string> fragments = {"a",      "s",      "t",
                                            "d",      "m",      "re",
                                            "ve",     "ll",     "l",
                                            "S",      "Z",      "word",
                                            "'",      "'",      "'",
                                            " ",      " ",      " ",
                                            "  ",     "\n",     "\r\n",
                                            "\t",     "\v",     "\x1c",
                                            "0",      "1999",   ".",
                                            "@",      "[",      "`",
                                            "{",      "/",      ":",
                                            "\x7f",   "é",      "я",
                                            "中",     "𝒜",      "½",
                                            "٣",      "𝟗",      "。",
                                            "😀",     "=",      "\u0301",
                                            "\u0338", "\u0958", "\u1100",
                                            "\u1161", "\u0085", "\u00a0",
                                            "\u180e", "\u2000", "\u2028",
                                            "\u3000", "\u200b", std::string(1, '\0')};

std::string random_text() {
  std::string text;
  const auto picks = rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(fragments));
  for (const std::string& fragment : *rc::gen::scale(4, picks)) text += fragment;
  return text;
}

std::string fragment_soup(int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += fragments[random_bits(1, i) % fragments.size()];
  return text;
}

bool splits_as_pcre2(std::string_view text) {
  static Pattern pattern(gpt2_pattern_source);
  std::vector<uint32_t> expected;
  std::vector<uint32_t> ends;
  pattern.split(text, 7, expected);
  split_as_gpt2(text, 7, ends);
  return ends == expected;
}

TEST(Gpt2Split, EqualsPcre2OnRandomText) {
  EXPECT_TRUE(rc::check([] { RC_ASSERT(splits_as_pcre2(random_text())); }));
  EXPECT_TRUE(splits_as_pcre2(fragment_soup(1'000'000)));
}

TEST(Gpt2Split, EqualsPcre2OnEveryShortText) {
  for (const std::string& a : fragments) {
    for (const std::string& b : fragments) {
      for (const std::string& c : fragments) {
        const std::string text = fmt::format("{}{}{}", a, b, c);
        ASSERT_TRUE(splits_as_pcre2(text)) << text;
      }
    }
  }
}

// BPE by its definition.
std::vector<int32_t> merge_plainly(const TokenizerSpec& spec, std::string_view piece) {
  std::vector<int32_t> ids;
  for (const char byte : piece) ids.push_back(*spec.vocabulary.find(spell_byte(byte)));
  for (size_t rank = 0; rank < spec.merges.size();) {
    const Merge& merge = spec.merges[rank++];
    const auto place = std::ranges::adjacent_find(ids, [&](int32_t left, int32_t right) {
      return left == merge.left && right == merge.right;
    });
    if (place == ids.end()) continue;
    *place = merge.merged;
    ids.erase(place + 1);
    rank = 0;
  }
  return ids;
}

TEST(Encoder, MergesWordsOfEveryLengthByTheDefinition) {
  std::vector<std::string> words;
  std::string text;
  for (int length = 1; length < 160; ++length) {
    std::string word = " ";
    for (int i = 0; i < length; ++i) word += "aaabc"[random_bits(length, i) % 5];
    words.push_back(word);
    text += word;
  }
  const TemporaryFolder folder;
  TokenizerSpec spec = read_tokenizer(folder.write("t.json", train_on(text, 330).to_json()));
  for (int round = 0; round < 2; ++round) {
    std::vector<int32_t> expected;
    for (const std::string& word : words) {
      for (const int32_t id : merge_plainly(spec, word)) expected.push_back(id);
    }
    Encoder encoder{Tokenizer(spec)};
    for (const char* cache : {"cold", "warm"}) {
      std::vector<int32_t> ids;
      encoder.encode(text, ids);
      EXPECT_EQ(ids, expected) << cache;
    }
    std::ranges::reverse(spec.merges);  // now a merge can enable one of lower rank
  }
}

TEST(Encoder, StaysRightWhenItsCacheOverflows) {
  const Tokenizer tokenizer = train_on(" 123 1234 99 990 100 1000", 270);
  std::string text;
  for (int number = 0; number < 600'000; ++number) text += fmt::format(" {} 1234", number);
  const std::vector<int32_t> ids = tokenizer.encode(text);
  EXPECT_TRUE(decode(tokenizer, ids) == text);
  const std::vector<int32_t> tail = tokenizer.encode(text.substr(text.find(" 599000")));
  EXPECT_TRUE(std::equal(tail.rbegin(), tail.rend(), ids.rbegin()));
}

// Quadratic time would need hours here.
TEST(Encoder, TakesAMegabyteOfOneCharacter) {
  for (const char letter : {'a', ' ', '^'}) {
    const std::string run(1 << 20, letter);
    const Tokenizer tokenizer = train_on(run, 300);
    const std::vector<int32_t> ids = tokenizer.encode(run);
    EXPECT_EQ(ids.size(), run.size() / max_trained_word_bytes);
    EXPECT_TRUE(decode(tokenizer, ids) == run);
    Splitter by_pattern({.steps = {{llama_3_pattern}}, .gpt2_pattern = false});
    EXPECT_EQ(by_pattern.split(run).ends.size(), 1);
  }
}

TEST(Encoder, RefusesInvalidTextAndEndlessWordsWithoutATrace) {
  Encoder encoder(train_on("aaaa", 300));
  std::vector<int32_t> ids = {5};
  EXPECT_THAT(refusal([&] { encoder.encode("ab\xff", ids); }), HasSubstr("UTF-8 at byte 3"));
  const std::string endless = repeated("word ", 1000) + std::string(max_piece_bytes, 'a');
  EXPECT_THAT(refusal([&] { encoder.encode(endless, ids); }), HasSubstr("limit is 16"));
  EXPECT_EQ(ids, std::vector{5});
}

TEST(Tokenizer, SafeCutsLeaveTheIdsAlone) {
  const TemporaryFolder folder;
  const std::string soup = fragment_soup(6000);
  const TokenizerSpec base = read_tokenizer(folder.write("t.json", train_on(soup, 5000).to_json()));
  std::vector<TokenizerSpec> specs(5, base);
  specs[1].split.add_prefix_space = true;
  specs[2].split.steps = {{R"(\p{N})"}};
  specs[3].split = {.steps = {{llama_3_pattern}}, .gpt2_pattern = false};
  specs[3].nfc = specs[4].nfc = true;
  specs[4].added_tokens.push_back({.id = 5000, .text = "a'"});
  specs[4].added_tokens.push_back({.id = 5001, .text = "  ", .normalized = true});
  for (const TokenizerSpec& spec : specs) {
    const Tokenizer tokenizer(spec);
    Encoder encoder(tokenizer);
    std::vector<std::string_view> parts;
    std::string_view rest = soup;
    while (const auto cut = tokenizer.last_safe_cut(rest)) {
      parts.push_back(rest.substr(*cut));
      rest = rest.substr(0, *cut);
    }
    std::vector<int32_t> ids = tokenizer.encode(rest);
    for (size_t i = parts.size(); i-- > 0;) encoder.encode(parts[i], ids);
    EXPECT_GT(parts.size(), 100);
    EXPECT_EQ(ids, tokenizer.encode(soup));
  }
  specs[0].split.steps = {{"a b"}};
  EXPECT_EQ(Tokenizer(specs[0]).last_safe_cut("a b c"), std::nullopt);
}

TEST(Utf8Stream, HoldsBackUnfinishedCharacters) {
  Utf8Stream stream;
  EXPECT_EQ(stream.push("a\xf0\x9f"), "a");
  EXPECT_EQ(stream.push("\x98"), "");
  EXPECT_EQ(stream.push("\x80!\xe4"), "😀!");
  EXPECT_EQ(stream.push("b\x80\xff"), "\ufffdb\ufffd\ufffd");
  EXPECT_EQ(stream.push("\xc3"), "");
  EXPECT_EQ(stream.finish(), "\ufffd");
  EXPECT_EQ(stream.finish(), "");
}

TEST(Utf8Stream, GivesTheSameValidTextHoweverBytesArrive) {
  std::string bytes;
  for (int i = 0; i < 100'000; ++i) bytes += static_cast<char>(random_bits(2, i));
  Utf8Stream stream;
  std::string whole = stream.push(bytes);
  whole += stream.finish();
  std::string one_by_one;
  for (const char& byte : bytes) one_by_one += stream.push({&byte, 1});
  EXPECT_TRUE(one_by_one + stream.finish() == whole);
  EXPECT_EQ(find_invalid_utf8(whole), std::nullopt);
}

TEST(BpeTrainer, MergesTheMostFrequentPairAndStopsWhenNoneIsLeft) {
  const Tokenizer tokenizer = train_on("low\nlow\nlower\nnew", 1000);
  std::vector<std::string_view> learned;
  for (int32_t id = 256; id < tokenizer.vocab_size(); ++id) {
    learned.push_back(tokenizer.token_bytes(id));
  }
  // Ties go to the smallest ids: "lo" before "ow", and "er" before "ew".
  EXPECT_THAT(learned,
              ::testing::ElementsAre("lo", "low", "er", "ew", "new", "lower", "<|endoftext|>"));
  EXPECT_EQ(tokenizer.end_of_document(), 262);
  EXPECT_EQ(train_on("low\nlow\nlower\nnew", 260).vocab_size(), 260);
}

}  // namespace
}  // namespace triax::testing
