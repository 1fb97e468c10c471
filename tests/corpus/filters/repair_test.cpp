#include "corpus/filters/repair.h"

#include <rapidcheck.h>
#include <unicode/unistr.h>

#include "base/text_tools.h"
#include "base/unicode.h"
#include "corpus/records/formats.h"
#include "support/support.h"

namespace triax::testing {
namespace {

using namespace corpus;

std::string repaired(const std::string& text) {
  std::string result = text;
  const bool changed = repair_text(result);
  EXPECT_EQ(changed, result != text) << text;
  return result;
}

std::string garbled(std::string_view text, bool as_latin_1 = false) {
  std::string result;
  for (const uint8_t byte : text) {
    append_character(as_latin_1 ? byte : windows_1252_character(byte), result);
  }
  return result;
}

std::string misread_as(const char* code_page, const std::string& text) {
  std::string result;
  return icu::UnicodeString(text.c_str(), code_page).toUTF8String(result);
}

std::string random_join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const auto& part :
       *rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(parts))) {
    text.append(part).append(separator);
  }
  return text;
}

TEST(Repair, UndoesMojibake) {
  const std::pair<const char*, const char*> cases[] = {
      {"cafÃ©", "café"},
      {"donâ€™t", "don’t"},
      {"donÃ¢â‚¬â„¢t", "don’t"},
      {"donâ\u0080\u0099t", "don’t"},
      {"INFORMACIÃ“N", "INFORMACIÓN"},
      {"ÐŸÑ€Ð¸Ð²ÐµÑ‚", "Привет"},
      {"ðŸ˜€", "😀"},
      {"ï»¿Title", "Title"},
      {"A naïve “CAFÉ” and a cafÃ©", "A naïve “CAFÉ” and a café"},
      {"voilÃ  le thÃ©", "voilà le thé"},
      {"voilÃ le thÃ©", "voilà le thé"},
      {"Ã s vezes nÃ£o", "às vezes não"},
      {"Ð Ð¾Ñ\u0081Ñ\u0081Ð¸Ñ\u008f", "Россия"},
      {"Bienvenue Ã Paris", "Bienvenue à Paris"},
      {"Il pense Ã  elle", "Il pense à elle"},
      {"the Î± helix", "the α helix"},
      {"Für Monate.Â Dann", "Für Monate.\u00a0Dann"}};
  for (const auto& [text, expected] : cases) EXPECT_EQ(repaired(text), expected);
}

TEST(Repair, UndoesOtherCodePages) {
  for (const char* page :
       {"windows-1250", "windows-1251", "windows-1254", "windows-1256", "macintosh", "ibm-437",
        "ibm-850", "ibm-852", "ibm-866", "KOI8-R", "ISO-8859-2"}) {
    for (const char* text :
         {"Поезд уходит в семь утра.\nДа", "Le café ouvre très tôt, même en été.",
          "She said that she didn’t know", "Größere Städte wachsen.", "日本語の文章です"}) {
      // ICU's 852 lacks the byte that Microsoft's reads as this sign.
      EXPECT_EQ(repaired(replace_all(misread_as(page, text), "\ufffd", "¬")), text) << page;
    }
  }
  EXPECT_EQ(repaired("µùÑµ£¼Φ¬₧πü«µûçτ½á"), "日本語の文章");  // Microsoft's 437
  const std::string greeting = misread_as("windows-1251", "Привет");
  EXPECT_EQ(repaired("Он сказал " + greeting + " и ушёл"), "Он сказал Привет и ушёл");
  EXPECT_EQ(repaired(misread_as("windows-1251", greeting)), "Привет");
  EXPECT_EQ(repaired("Р РѕСЃСЃРёСЏ"), "Россия");  // with a space for the no-break space
}

TEST(Repair, DecodesEntitiesInProseButNotInCode) {
  for (const char* code : {"int *total = &sum;", "  p = (char *)&reg;  // first\n  return &copy;",
                           "for (p = &para; p; p = p->next)", "s = s.replace(\"&\", \"&amp;\")",
                           "const names = {\n  '<': '&lt;',\n  // not &gt;\n};",
                           "Write `&nbsp;` for it.", "```\necho &copy; 2020\n```",
                           "html = html.replace(/&lt;/g, lt);", "if (x) { f = &not; }"}) {
    EXPECT_EQ(repaired(code), code);
  }
  const std::pair<const char*, const char*> cases[] = {
      {"The caf&eacute; code:\nint *p = &sum;\nFish &amp; chips",
       "The café code:\nint *p = &sum;\nFish & chips"},
      {"if (a &lt; b &amp;&amp; c) {\n  p = &amp;sum;\n}", "if (a < b && c) {\n  p = &sum;\n}"},
      {"E = mc&sup2;\nx = &pi;/2 (Ng &amp; Li).", "E = mc²\nx = π/2 (Ng & Li)."},
      {"CAF&EACUTE;&NBSP;&SZLIG; &Eacute; R&MAP; AT&T;", "CAFÉ\u00a0SS É R&MAP; AT&T;"}};
  for (const auto& [text, expected] : cases) EXPECT_EQ(repaired(text), expected);
}

TEST(Repair, CleansCharacters) {
  const std::pair<const char*, const char*> cases[] = {
      {"\u0093quoted\u0094\u0085\u009d", "“quoted”…"},
      {"\ufeffa\x01\x7f\tz\f\ufffc", "a\tz\f"},
      {"\x1b[1;31mred\x1b[0m\x1b", "red"},
      {"a\r\nb\rc\u2028d\ve\r", "a\nb\nc\nd\ne\n"},
      {"ﬁne oﬃce", "fine office"},
      {"e\u0301", "é"},
      {"1 < 2 &amp; caf&eacute; &#8217; &#x41; &amp;gt;", "1 < 2 & café ’ A >"},
      {"caf&Atilde;&copy;", "café"}};
  for (const auto& [text, expected] : cases) EXPECT_EQ(repaired(text), expected);
}

TEST(Repair, LeavesCorrectTextAlone) {
  for (const char* text : {"",
                           "Ã",
                           "é",
                           "“CAFÉ” NESTLÉ™ PERCHÉ…",
                           "„Fuß“ und groß…",
                           "«\u00a0café\u00a0» et « thé »",
                           "“IRMÃ” E A MAÇÃ VERDE",
                           "PROHLÍŽÍŠ, Úžasný, vážší",
                           "PEIDIO Â MYND",
                           "2×½ Ø¾ 5 Å²",
                           "PÅ TORGET",
                           "JOSÉ’S",
                           "ＡＢＣ，ｶﾀｶﾅ\u3000",
                           "می\u200cخواهم 👩\u200d💻",
                           "ĳs",
                           "the letter Ã stands for a nasal vowel",
                           "Ã is a letter",
                           "är 1,54 Å±0,02 i båda",
                           "5 Å±1",
                           "CAFÉ£3",
                           "It is √π or ≈£5",
                           "l’école",
                           "Ні",
                           "В 1990",
                           "творог",
                           "├── a\n├┤",
                           "PÓŁ",
                           "<b>&amp;</b>",
                           "?a=1&copy=2 AT&T; &notes; &#0; &#xd800;"}) {
    EXPECT_EQ(repaired(text), text);
  }
}

TEST(Repair, UndoesAnyGarblingOfWords) {
  const std::vector<std::string> words = {"the",    "“CAFÉ”", "à",    "größer", "Россия", "и", "€5",
                                          "日本語", "שלום",   "Việt", "Łódź",   "😀",     "\n"};
  EXPECT_TRUE(rc::check([&] {
    const std::string text = "déjà " + random_join(words, " ");
    RC_ASSERT(repaired(text) == text);
    const std::string once = garbled(text, *rc::gen::arbitrary<bool>());
    RC_ASSERT(repaired(once) == text);
    RC_ASSERT(repaired(garbled(once, *rc::gen::arbitrary<bool>())) == text);
  }));
}

TEST(Repair, GivesValidTextThatNeedsNoMoreRepair) {
  const std::vector<std::string> parts = {
      "Ã",  "Â", "â",    "ð", "í", "€", "©",  " ", "\u00a0", "\u0081", "\u0301", "\ufeff",
      "\r", "a", "\x1b", "[", "&", "#", "13", ";", "amp",    "\n",     "ﬁ",      "Š"};
  EXPECT_TRUE(rc::check([&] {
    const std::string text = repaired(random_join(parts, ""));
    RC_ASSERT(!find_invalid_utf8(text));
    RC_ASSERT(repaired(text) == text);
  }));
}

TEST(Repair, RestoresRealTextInSixLanguages) {
  const Path folder = shared_path("text/hplt-v2");
  SKIP_WITHOUT(folder);
  int changed = 0;
  for (const Path& file : expand_glob(folder / "*.tsv")) {
    for (const Record& row : read_rows(read_whole_text(file), '\t', file)) {
      const std::string text = repaired(row.fields.items[3].text);
      changed += text != row.fields.items[3].text;
      EXPECT_EQ(repaired(garbled(text)), text);
      EXPECT_EQ(repaired(garbled(garbled(text, true))), text);
    }
  }
  EXPECT_LE(changed, 3);
}

}  // namespace
}  // namespace triax::testing
