#include "corpus/web/charset.h"

#include "base/random.h"
#include "base/unicode.h"
#include "support/support.h"

namespace triax {
namespace {

using namespace corpus;

struct EncodedText {
  std::string label;
  std::string bytes;
  std::string text;
};

const EncodedText encoded_texts[] = {
    {"ISO-8859-1", "Le caf\xe9 \xe9tait d\xe9j\xe0 servi \xe0 c\xf4t\xe9 de l'h\xf4tel.",
     "Le café était déjà servi à côté de l'hôtel."},
    {"latin1", "Sch\xf6ne Gr\xfc\xdf\x65 aus K\xf6ln, Herr M\xfcller.",
     "Schöne Grüße aus Köln, Herr Müller."},
    {"Shift_JIS",
     "\x82\xb1\x82\xea\x82\xcd\x93\xfa\x96{\x8c\xea\x82\xcc\x83y\x81[\x83W\x82\xc5\x82\xb7\x81\x42",
     "これは日本語のページです。"},
    {"EUC-JP",
     "\xa4\xb3\xa4\xec\xa4\xcf\xc6\xfc\xcb\xdc\xb8\xec\xa4\xce\xa5\xda\xa1\xbc\xa5\xb8\xa4\xc7\xa4"
     "\xb9\xa1\xa3",
     "これは日本語のページです。"},
    {"windows-1251",
     "\xdd\xf2\xee \xef\xf0\xee\xf1\xf2\xe0\xff \xf0\xf3\xf1\xf1\xea\xe0\xff "
     "\xf1\xf2\xf0\xe0\xed\xe8\xf6\xe0.",
     "Это простая русская страница."},
    {"KOI8-R",
     "\xfc\xd4\xcf \xd0\xd2\xcf\xd3\xd4\xc1\xd1 \xd2\xd5\xd3\xd3\xcb\xc1\xd1 "
     "\xd3\xd4\xd2\xc1\xce\xc9\xc3\xc1.",
     "Это простая русская страница."},
    {"gb2312",
     "\xd5\xe2\xca\xc7\xd2\xbb\xb8\xf6\xd6\xd0\xce\xc4\xcd\xf8\xd2\xb3\xa3\xac\xce\xd2\xc3\xc7\xd4"
     "\xda\xd5\xe2\xc0\xef\xb2\xe2\xca\xd4\xa1\xa3",
     "这是一个中文网页，我们在这里测试。"},
};

TEST(Charset, IsTakenFromTheHeader) {
  for (const auto& [label, bytes, text] : encoded_texts) {
    EXPECT_EQ(to_utf8(bytes, label, true), text);
    EXPECT_EQ(to_utf8(bytes, label, false), text);
  }
}

TEST(Charset, IsTakenFromTheMarkup) {
  for (const auto& [label, bytes, text] : encoded_texts) {
    for (const std::string& start :
         {"<meta charset=" + label + ">", "<?xml version='1.0' encoding='" + label + "'?>",
          "<META CONTENT='text/html; charset=" + label + "' HTTP-EQUIV=Content-Type>"}) {
      EXPECT_EQ(encoding_in_markup(start), encoding_of_label(label));
      EXPECT_EQ(to_utf8(start + bytes, "no-such-charset", true), start + text);
    }
  }
}

TEST(Charset, IsDetectedIfUndeclaredOrWronglyCalledUtf8) {
  const std::string start = "<script>" + std::string(100'000, 'x') + "</script><p>";
  for (const auto& [label, bytes, text] : encoded_texts) {
    EXPECT_EQ(to_utf8(start + bytes, "", true).substr(start.size()), text);
    EXPECT_EQ(to_utf8(bytes, "utf-8", true), text);
  }
}

TEST(Charset, AFewAccentsAreWestern) {
  EXPECT_EQ(to_utf8("caf\xe9", "", false), "café");
  EXPECT_EQ(to_utf8("El ni\xf1o comi\xf3 pi\xf1\x61.", "", false), "El niño comió piña.");
}

TEST(Charset, ValidUtf8OutranksAWrongLabel) {
  for (const auto& [label, bytes, text] : encoded_texts)
    EXPECT_EQ(to_utf8(text, label, true), text);
  EXPECT_EQ(to_utf8("é, à, ü and \xff.", "latin1", true), "é, à, ü and \ufffd.");
  EXPECT_EQ(to_utf8("<p>plain", "utf-16", true), "<p>plain");
}

TEST(Charset, TheMarkComesFirstAndThenTheHeader) {
  using namespace std::string_literals;
  EXPECT_EQ(to_utf8("\xef\xbb\xbfé", "koi8-r", true), "é");
  EXPECT_EQ(to_utf8("\xff\xfe\xe9\0"s, "koi8-r", true), "é");
  EXPECT_EQ(to_utf8("\xfe\xff\0\xe9"s, "koi8-r", true), "é");
  EXPECT_EQ(to_utf8("<\0p\0>\0\xe9\0"s, "", true), "<p>é");
  EXPECT_EQ(to_utf8("<meta charset=latin1>\xc1.", "koi8-r", true), "<meta charset=latin1>а.");
}

TEST(Charset, OnlyRealMetaTagsDeclare) {
  EXPECT_EQ(encoding_in_markup("<!-- <meta charset=gbk> --><script>'<meta charset=gbk>'</script>"
                               "<meta name=about content='charset=gbk'><p>charset=gbk"),
            "");
}

TEST(Charset, LabelsMeanWhatBrowsersTakeThemFor) {
  EXPECT_EQ(to_utf8("\x93\x80\x94", " \"ISO_8859-1\" ", true), "“€”");
  EXPECT_EQ(to_utf8("\xe9\x46\x95\x32\x82\x36", "gb2312", true), "镕𠀀");
  EXPECT_EQ(to_utf8("\x80\x81\x80\xff.", "gbk", true), "€亐\ufffd.");
  EXPECT_EQ(to_utf8("\x88\x40\x88\x62\xa4\xa4\xa3\xe1", "big5", true), "\u31c0\u00ca\u0304中€");
  EXPECT_EQ(to_utf8("\x87\x40\\~", "x-sjis", true), "①\\~");
  EXPECT_EQ(to_utf8("\x8c\x63.", "euc-kr", true), "똠.");
  EXPECT_EQ(to_utf8("\xa1\xa1.", "tis-620", true), "กก.");
  EXPECT_EQ(to_utf8("\x1b$BF|K\\\x1b(B", "iso-2022-jp", true), "日本");
}

TEST(Charset, AliasesNameTheirEncodingAndOtherEncodingsAreIgnored) {
  const std::pair<const char*, const char*> labels[] = {{"x-cp1250", "windows-1250"},
                                                        {"Win1251", "windows-1251"},
                                                        {"l1", "windows-1252"},
                                                        {"ANSI_X3.4-1968", "windows-1252"},
                                                        {"latin5", "windows-1254"},
                                                        {"x-gbk", "GB18030"},
                                                        {"chinese", "GB18030"},
                                                        {"ks_c_5601-1987", "windows-949"},
                                                        {"csBig5", "Big5-HKSCS"},
                                                        {"ucs-2", "UTF-16LE"},
                                                        {"UTF8", "UTF-8"},
                                                        {"utf-7", ""},
                                                        {"cp037", ""},
                                                        {"", ""}};
  for (const auto& [label, encoding] : labels)
    EXPECT_EQ(encoding_of_label(label), encoding) << label;
}

TEST(Charset, ACutCharacterIsDropped) {
  EXPECT_EQ(to_utf8("日本\xe8\xaa", "", true), "日本");
  EXPECT_EQ(to_utf8("é\xc3", "latin1", true), "é");
  EXPECT_EQ(to_utf8("caf\xc3", "utf-8", true), "caf");
  EXPECT_EQ(to_utf8("\x93\xfa\x96\x7b\x8c", "shift_jis", true), "日本");
}

TEST(Charset, LongTextsAreConvertedWhole) {
  std::string bytes;
  std::string text;
  for (int i = 0; i < 20'000; ++i) {
    bytes += "a\x93\xfa";
    text += "a日";
  }
  EXPECT_TRUE(to_utf8(bytes, "sjis", true) == text);
}

TEST(Charset, AnyBytesGiveValidUtf8) {
  uint64_t draws = 0;
  for (const char* label :
       {"", "utf-8", "utf-16", "sjis", "gbk", "big5", "euc-kr", "iso-2022-jp"}) {
    for (int size = 0; size < 200; ++size) {
      std::string bytes(size, 0);
      for (char& byte : bytes) byte = static_cast<char>(random_bits(1, draws++));
      EXPECT_FALSE(find_invalid_utf8(to_utf8(bytes, label, size % 2 == 0))) << label << size;
    }
  }
}

}  // namespace
}  // namespace triax
