// Extraction must not change what a page says: formulas, tables, code and numbers.
#include "corpus/web/main_text.h"
#include "support/support.h"

namespace triax {
namespace {

using corpus::main_text;

void expect_texts(std::initializer_list<std::pair<std::string, std::string>> cases) {
  for (const auto& [html, text] : cases) EXPECT_EQ(main_text(html), text) << html;
}

TEST(Fidelity, ScriptsKeepTheirMeaning) {
  expect_texts({{"10<sup>6</sup> algae", "10^6 algae"},
                {"3&times;10<SUP>&minus;8 </SUP>m", "3×10^−8 m"},
                {"2<sup><i>n</i>+1</sup>, e<sup>x<sup>2</sup></sup>", "2^(n+1), e^(x^2)"},
                {"H<sub>2</sub>O, Ca(OH)<sub>2</sub>, 101<sub>2</sub>, x<sub>i</sub>",
                 "H2O, Ca(OH)2, 101_2, x_i"},
                {"log<sub>2</sub>8", "log_2 8"},
                {"the 21<sup>st</sup> Tool<sup>&reg;</sup>", "the 21st Tool®"},
                {"in 2019<sup><a href=#n>4</a></sup> and<sup>[5]</sup>", "in 2019[4] and[5]"},
                {"<p>5<sup>2<p>Next", "5^2\nNext"},
                {"<p><b>5<sup>2</b> tiles", "5^2 tiles"}});
}

TEST(Fidelity, MathMlIsWrittenOnOneLine) {
  expect_texts(
      {{"<math><mn>2</mn><mfrac><mn>1</mn><mn>2</mn></mfrac></math> cups", "2 1/2 cups"},
       {"<math><mfrac> <mrow><mi>a</mi><mo>+</mo><mi>b</mi></mrow> "
        "<mrow><mn>2</mn><mi>c</mi></mrow></mfrac></math>",
        "(a+b)/(2c)"},
       {"<math><msqrt><msubsup><mi>x</mi><mi>i</mi><mn>2</mn></msubsup><mi>y</mi></msqrt></math>",
        "sqrt(x_i^2 y)"},
       {"<math><mroot><mi>x</mi><mn>3</mn></mroot></math>", "x^(1/3)"},
       {"<math><mtable><mtr><mtd><mn>1</mn></mtd><mtd><mn>0</mn></mtd></mtr><mtr><mtd><mn>3</mn></"
        "mtd><mtd><mn>4</mn></mtd></mtr></mtable></math>",
        "[1, 0; 3, 4]"}});
}

TEST(Fidelity, TexAppearsOnceAndInItsPlace) {
  expect_texts(
      {{"a <span class=MathJax_Preview>x</span><span class=MathJax><span>x2</span></span><script "
        "type='math/tex; mode=display'>x^2 < 1</script> b<script>no()</script>",
        "a x^2 < 1 b"},
       {R"(a <img class=latex alt="\alpha &lt; 1"> b <img alt="A photo">)", R"(a $\alpha < 1$ b)"},
       {"a <span class=katex><span class=katex-mathml><math><semantics><mi>v</mi><annotation "
        "encoding=application/x-tex>v_1</annotation></semantics></math></span><span "
        "class=katex-html><span>v</span>1</span></span> b",
        "a v_1 b"},
       {R"(a <span class=mwe-math-mathml-inline style="display: none"><math alttext="{\displaystyle \pi r}"><mi>p</mi></math></span><img class=mwe-math-fallback-image-inline alt="{\displaystyle \pi r}"> b)",
        R"(a $\pi r$ b)"},
       {"<img class=tex alt=a> <img class=tex alt=b>", "a b"}});
}

TEST(Fidelity, ValuesStayUnderTheirHeadings) {
  const std::string head = "<table><tr><th><th>A<th>B<tr>";
  expect_texts(
      {{head + "<td>x<td>&nbsp;<td>2", "| A | B\nx | | 2"},
       {head + "<td colspan=2>x<td>2", "| A | B\nx | | 2"},
       {head + "<td rowspan=2>x<td>1<td>2<tr><td>3<td>4<tr><td>y<td>5",
        "| A | B\nx | 1 | 2\n| 3 | 4\ny | 5"},
       {head + "<td><div>x</div><td><p>1<p>or 2<td>3<br>m", "| A | B\nx | 1 or 2 | 3 m"},
       {head + "<td>x<td class=date>May<td><span class=rating>4</span>", "| A | B\nx | May | 4"},
       // Columns that only make room
       {"<table><tr><td><td>a<td><td>b<tr><td><td>c<td><td>d", "a | b\nc | d"}});
}

TEST(Fidelity, CodeKeepsItsLayout) {
  expect_texts({{"<code>if a:<br>\n&nbsp; &nbsp; b&nbsp;&nbsp;= 1</code>", "if a:\n    b  = 1"},
                {"<div>if a:</div><div>&nbsp;&nbsp;<span>b()</span></div>", "if a:\n  b()"},
                {"<div style='white-space: pre'>if a:\n\tb()</div>", "if a:\n\tb()"},
                {"<pre>if a:\n&nbsp;&nbsp;b()</pre>", "if a:\n  b()"},
                {"<p>&nbsp;&nbsp;Prose with <code>a\n  b</code>.", "Prose with a b."}});
}

TEST(Fidelity, NumbersAreNeitherJoinedNorCut) {
  expect_texts(
      {{"<span>Owls</span><span>14</span><span><b>9</b></span><span>-2</span>", "Owls 14 9 -2"},
       {"<mark>20</mark>24, <b>1</b><i>0</i>, <span>T</span><span>he</span>", "2024, 10, The"},
       {"<span style='color:red'>20</span><span style='color:blue'>24</span>", "2024"},
       {"<code><span>x</span><span>1</span></code>", "x1"},
       {"It opened on <span class=date>3 May</span> at noon.", "It opened on 3 May at noon."}});
}

// Small pages are judged by the rules alone, and the others by the model.
class FidelityInASite : public ::testing::TestWithParam<int> {
 protected:
  static std::string in_site(const std::string& content) {
    std::string stories;
    for (int i = 0; i < GetParam(); ++i) {
      stories += "<li>A story about what happened in the valley, number " + std::to_string(i);
    }
    return "<nav><a href=/>Home</a></nav>" + content + "<footer><ul>" + stories + "</ul></footer>";
  }

  static std::string paragraphs(const std::string& subject, int count) {
    std::string html;
    for (int i = 0; i < count; ++i) {
      html += "<p>This is what there is to say about " + subject + ", in the words of witness " +
              std::to_string(i) + ", who was there when it happened.</p>";
    }
    return html;
  }
};

TEST_P(FidelityInASite, AShortArticleBeatsLongFurniture) {
  for (const std::string box : {"cookie-consent", "newsletter-modal", "sidebar"}) {
    const std::string text = main_text(
        in_site("<div class=" + box + ">" + paragraphs("furniture", 12) +
                "</div><article><h1>Closed</h1>" + paragraphs("the bridge", 1) + "</article>"));
    EXPECT_THAT(text, ::testing::HasSubstr("the bridge")) << box;
    EXPECT_THAT(text, ::testing::Not(::testing::HasSubstr("furniture"))) << box;
  }
}

TEST_P(FidelityInASite, ShortLinesWithinAnArticleStay) {
  EXPECT_THAT(main_text(in_site("<article>" + paragraphs("scores", 3) + "<div>Owls 14</div>" +
                                paragraphs("prizes", 3) + "</article>")),
              ::testing::HasSubstr("\nOwls 14\n"));
}

TEST_P(FidelityInASite, RepliesStayOnlyInAForum) {
  const std::string posts = "<h1>Leeks</h1><div class=post>" + paragraphs("leeks", 8) +
                            "</div><div class=comment>" + paragraphs("a reply", 1) + "</div>";
  for (const std::string sign :
       {"<title>Leeks - Garden Forum</title><div>", "<div class=thread>",
        "<div class=breadcrumb><a href=/forum/>Up</a></div><div>",
        R"(<script type="application/ld+json">{"@type": "QAPage"}</script><div>)"}) {
    EXPECT_THAT(main_text(in_site(sign + posts + "</div>")), ::testing::HasSubstr("a reply"))
        << sign;
  }
  EXPECT_THAT(main_text(in_site(
                  "<title>Forum opens - News</title><nav><a href=/forum>Forum</a></nav><div>" +
                  posts + "</div>")),
              ::testing::Not(::testing::HasSubstr("a reply")));
}

INSTANTIATE_TEST_SUITE_P(Stories, FidelityInASite, ::testing::Values(2, 40));

}  // namespace
}  // namespace triax
