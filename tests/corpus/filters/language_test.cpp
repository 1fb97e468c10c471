#include "corpus/filters/language.h"

#include <fmt/core.h>

#include "base/random.h"
#include "base/text_tools.h"
#include "corpus/filters/repair.h"
#include "corpus/records/formats.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using namespace corpus;

TEST(Language, GivesTheCodesThatUsersWrite) {
  const std::pair<const char*, const char*> cases[] = {
      {"en", "The cat sat on the mat."},
      {"en", "Please try again later."},
      {"en", "Thanks for reading!"},
      {"de", "Der Zug kommt heute etwas später an."},
      {"fr", "Nous sommes arrivés hier soir à la maison."},
      {"ja", "今日はとても良い天気ですね。"},
      {"zh", "我们今天在图书馆学习了很长时间。"},
      {"zh", "我們今天在圖書館學習了很長時間。"},
      {"he", "אנחנו הולכים היום לבית הספר עם החברים שלנו."},
      {"jv", "Aku arep lunga menyang pasar karo ibu lan bapak amarga ora ana panganan ing omah."},
      {"un", ""},
      {"un", "12345 -- 678"}};
  for (const auto& [code, text] : cases) {
    EXPECT_EQ(detect_language(text), code) << text;
    EXPECT_TRUE(is_language_code(code));
  }
  for (const char* code : {"", "EN", "eng", "iw", "jw", "zh-Hant", "xxx", "zzp", "os", "xx-Runr"}) {
    EXPECT_FALSE(is_language_code(code)) << code;
  }
}

// CLD2's small tables lack these, so this fails if the linker drops the full ones.
TEST(Language, KnowsRarerLanguages) {
  EXPECT_EQ(detect_language("Ou te fia alu i le faleoloa e faatau mai ni meaai mo lo matou aiga."),
            "sm");
  EXPECT_EQ(detect_language("Mi estas tre feliĉa ĉar hodiaŭ ni povas paroli pri nia nova libro."),
            "eo");
  EXPECT_EQ(detect_language("Ech sinn haut de Moien mat menge Kanner an d'Stad gaangen."), "lb");
}

TEST(Language, TakesAnyCharacters) {
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    constexpr int32_t starts[] = {0, 0x60, 0x80, 0x400, 0x4e00, 0xfdc0, 0xffc0, 0x10ffc0};
    std::string text;
    for (uint64_t i = 0; i < seed % 50; ++i) {
      const uint64_t bits = random_bits(seed, i);
      append_character(starts[bits % 8] + bits / 8 % 64, text);
    }
    EXPECT_TRUE(is_language_code(detect_language(text)));
  }
  using namespace std::string_view_literals;
  EXPECT_EQ(detect_language("\0\x01\uffff\u0085 The weather is very nice today."sv), "en");
}

TEST(Language, JudgesALongTextByAllOfIt) {
  std::string text;
  while (text.size() < 100'000) text += "This is the preface, which was written much later. ";
  while (text.size() < 64 << 20) text += "Вчера мы долго гуляли по городу и говорили о книгах. ";
  EXPECT_EQ(detect_language(text), "ru");
}

TEST(Language, AgreesWithTheLabelsOfHplt) {
  const Path folder = shared_path("text/hplt-v2");
  SKIP_WITHOUT(folder);
  const std::pair<const char*, const char*> languages[] = {{"eng_Latn", "en"}, {"deu_Latn", "de"},
                                                           {"spa_Latn", "es"}, {"fin_Latn", "fi"},
                                                           {"rus_Cyrl", "ru"}, {"zho_Hans", "zh"}};
  for (const auto& [name, code] : languages) {
    const Path file = folder / fmt::format("{}.batch0.tsv", name);
    int labelled[2] = {};  // as another language, and as this one
    int agreed[2] = {};
    for (const Record& row : read_rows(read_whole_text(file), '\t', file)) {
      if (row.fields.items[2].text != "0" && row.fields.items[2].text != "1") continue;
      const bool right = row.fields.items[2].text == "1";
      ++labelled[right];
      agreed[right] += (detect_language(row.fields.items[3].text) == code) == right;
    }
    fmt::print("{}: agrees on {} of {} labelled right, {} of {} labelled wrong\n", code, agreed[1],
               labelled[1], agreed[0], labelled[0]);
    EXPECT_GE(agreed[1], 190) << code;
  }
}

}  // namespace
}  // namespace triax::testing
