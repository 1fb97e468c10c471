#include "corpus/filters/segmentation.h"

#include <fmt/ranges.h>

#include "base/random.h"
#include "corpus/filters/addresses.h"
#include "corpus/filters/ngram_repeats.h"
#include "support/support.h"

namespace triax {
namespace {

using namespace corpus;

std::string barred(const Segments& segments) { return fmt::to_string(fmt::join(segments, "|")); }

// The expected results are those of spaCy 3.8.
TEST(Segmentation, WordsAndSentencesAreSpaCys) {
  EXPECT_EQ(
      barred(split_words(
          R"x("Dr. Lee's well-known U.S. lab (e.g. 5km away) isn't $3.50..." see a-b.org/c-d, 1-2!)x")),
      R"x("|Dr.|Lee|'s|well|-|known|U.S.|lab|(|e.g.|5|km|away|)|is|n't|$|3.50|...|"|see|a-b.org/c-d|,|1|-|2|!)x");
  EXPECT_EQ(barred(split_sentences(R"(Mr. X left. "Why?" She knew... 好。 End)")),
            R"(Mr. X left. "|Why?"|She knew... 好。|End)");
  EXPECT_EQ(barred(split_lines("a\r\n\nb\u2028c\n")), "a||b|c");
  EXPECT_EQ(barred(split_at_line_feeds("a\nb\n\n\nc\n\n", 2)), "a\nb|c|");
}

TEST(Segmentation, WordsMakeUpAnyText) {
  const std::string pieces[] = {".", "..", "a",   "B", "7",   "'s", "n't", "-",
                                "—", "…",  "(",   "$", "US$", "°",  "km",  "😀",
                                "é", "@",  "://", " ", "/",   "+",  "’",   "do"};
  for (int seed = 0; seed < 5000; ++seed) {
    std::string text;
    for (int i = 0; i < 12; ++i) text += pieces[random_bits(seed, i) % std::size(pieces)];
    const Segments words = split_words(text);
    const std::string joined = fmt::to_string(fmt::join(words, ""));
    ASSERT_EQ(std::ranges::count(words, ""), 0) << text;
    std::erase(text, ' ');
    ASSERT_EQ(joined, text);
  }
}

TEST(NgramRepeats, CountCharacters) {
  NgramRepeats repeats(split_words("é bb é bb é bb c"));
  EXPECT_EQ(repeats.commonest(2), 3 * 4);
  EXPECT_EQ(repeats.repeated(2), 2 * 3);
  EXPECT_EQ(repeats.repeated(5), 0);
  EXPECT_EQ(repeats.commonest(8), 0);
}

TEST(Addresses, OfEmailAreFoundWhole) {
  EXPECT_EQ(
      barred(find_email_addresses(
          "<a.b+c@d-e.co.uk>, 写信给josé@x.org. 'q@r.de' tool@1.2.3 site.org/@me.now @a.b a@b")),
      "a.b+c@d-e.co.uk|josé@x.org|q@r.de");
}

TEST(Addresses, OfHostsArePublicOnes) {
  const std::string text =
      "8.8.8.8. 10.0.0.1 172.32.0.1:80 1.3.6.1.4 999.1.1.1 9.9.9.9.5353 IP:2a00:1450::200e, "
      "2001:db8::1 fe80::1:2:3 a[2048::2] 2024:10:11";
  EXPECT_EQ(barred(find_ip_addresses(text, true)), "8.8.8.8|172.32.0.1|9.9.9.9|2a00:1450::200e");
  EXPECT_EQ(barred(find_ip_addresses(text, false)),
            "8.8.8.8|10.0.0.1|172.32.0.1|9.9.9.9|2a00:1450::200e|2001:db8::1|fe80::1:2:3");
}

}  // namespace
}  // namespace triax
