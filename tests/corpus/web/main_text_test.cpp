#include "corpus/web/main_text.h"

#include <fmt/format.h>

#include "base/random.h"
#include "base/unicode.h"
#include "support/support.h"

namespace triax {
namespace {

using namespace corpus;

using ::testing::HasSubstr;
using ::testing::Not;

std::string copies_of(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

std::string prose_on(const std::string& subject, int sentences = 3) {
  return "On " + subject + "." +
         copies_of(" The river rose in the night and nobody could cross it.", sentences);
}

std::string paragraph_on(const std::string& subject, int sentences = 3) {
  return "<p>" + prose_on(subject, sentences) + "</p>";
}

// Neither its menu nor its last line says what it is.
std::string within_site(const std::string& content) {
  return "<!DOCTYPE html><html><head><title>Site</title><style>p{}</style></head><body><div>" +
         copies_of("<a href=/>Chapter</a> ", 12) + "</div>" + content +
         "<div><a href=/a>Terms of use</a> <a href=/b>Privacy</a></div>"
         "<footer><p>All that is printed here belongs to its publisher.</p></footer></body></html>";
}

TEST(MainText, TinyPagesKeepTheirText) {
  EXPECT_EQ(main_text(""), "");
  EXPECT_EQ(main_text("<title>Title</title><script>run()</script><img src=a>"), "");
  EXPECT_EQ(main_text("bare  text\n"), "bare text");
  EXPECT_EQ(main_text("<h1>Hi</h1><p>One.<p>Two<br>lines"), "Hi\nOne.\nTwo\nlines");
  EXPECT_EQ(main_text("<div class=sidebar>All there is.</div>"), "All there is.");
  EXPECT_EQ(main_text(within_site(paragraph_on("floods", 1))), prose_on("floods", 1));
}

TEST(MainText, AnArticleLosesWhatSurroundsAndInterruptsIt) {
  const std::string page = within_site(
      "<div class='page has-sidebar'><article><header><h1>Flood</h1>By a reporter</header>" +
      paragraph_on("water") + "<figure><img><figcaption>A bridge.</figcaption></figure>" +
      "<div class=shareTools>Tell a friend</div><p>Read: <a href=/x>Another flood story</a></p>" +
      "<p style='display: none'>Secret</p><h2>Later</h2>" + paragraph_on("mud") +
      "</article><div id=comments>" + copies_of(paragraph_on("opinions"), 3) + "</div><aside>" +
      paragraph_on("other things") + "</aside></div>");
  EXPECT_EQ(main_text(page), prose_on("water") + "\nLater\n" + prose_on("mud"));
}

TEST(MainText, MisleadingNamesDoNotHideTheText) {
  for (const std::string start :
       {"<div class=sidebar-layout>", "<div hidden>", "<noscript>", "<header>", "<form>"}) {
    EXPECT_EQ(main_text(within_site("<div>" + start + paragraph_on("floods") + "</div>")),
              prose_on("floods"))
        << start;
  }
}

TEST(MainText, EveryPostOfAThreadIsKept) {
  const std::pair<std::string, std::string> templates[] = {
      {"<div class='post bg1'><div class=content>", "</div><p class=signature>Motto</p></div>"},
      {"<div><table><tr><td><a href=/u>member</a><td class=alt1>", "</table></div>"},
      {"<article class=message><div class=wrapper><p>", "</div></article>"},
      {"<div class=comment><div class=comment-body><p>", "</div></div>"},
  };
  const std::string posts[] = {prose_on("a question", 30), "Same here.", prose_on("a reply", 1)};
  for (const auto& [start, end] : templates) {
    std::string thread;
    for (const std::string& post : posts) thread.append(start).append(post).append(end);
    const std::string text = main_text(within_site("<div>" + thread + "</div>"));
    for (const std::string& post : posts) EXPECT_THAT(text, HasSubstr(post)) << start;
    EXPECT_THAT(text, Not(::testing::ContainsRegex("Motto|Chapter|Privacy")));
  }
}

TEST(MainText, CommentsBelongToAPageThatSaysItIsAForum) {
  const std::string page = "<div>" + paragraph_on("a question", 12) + "</div><div class=comment>" +
                           paragraph_on("a reply", 1) + "</div>";
  EXPECT_THAT(main_text(page), Not(HasSubstr("a reply")));
  EXPECT_THAT(main_text("<body class=forum-topic>" + page), HasSubstr("a reply"));
}

TEST(MainText, AManualKeepsItsSectionsCodeAndTables) {
  const std::string page = within_site(
      "<main><h1>Tool<a href=#top>¶</a></h1><p>It counts.</p><section id=use><h2>Use</h2>" +
      paragraph_on("use", 30) +
      "<pre>\n  if (a &lt; b) {\r\n\n    <span class=comment>// why</span><br>  }\n</pre></section>"
      "<section id=cookies><h2><a href=#cookies>Cookies</a></h2><table><tr class=header><th>Name"
      "<th>Size<tr><td><p>jar</p></td><td><p>4</p></td></table>"
      "<dl><dt><a href=#f>f(x)</a><dd>Doubles.</dl></section></main>");
  EXPECT_EQ(main_text(page), "Tool\nIt counts.\nUse\n" + prose_on("use", 30) +
                                 "\n  if (a < b) {\n\n    // why\n  }\n"
                                 "Cookies\nName | Size\njar | 4\nf(x)\nDoubles.");
}

TEST(MainText, HeadingsSurviveTheirDecoration) {
  EXPECT_EQ(main_text("<h4 class=code-header>f(x)<div>for any x</div></h4>" + paragraph_on("f")),
            "f(x)\nfor any x\n" + prose_on("f"));
  EXPECT_EQ(main_text("<h3><button>Why?</button></h3>" + paragraph_on("f")),
            "Why?\n" + prose_on("f"));
}

TEST(MainText, ListsKeepTheirEntries) {
  const std::string introduction = "<div>" + paragraph_on("lists", 2) + "</div>";
  const std::pair<std::string, std::string> entries[] = {
      {"<li>Two eggs", "\nTwo eggs"},
      {"<li><a href=/x>Crossing the river</a>", "\nCrossing the river"},
      {"<div class=teaser><h3><a href=/x>Title</a></h3>" + paragraph_on("it", 1) + "</div>",
       "\nTitle\n" + prose_on("it", 1)},
  };
  for (const auto& [entry, text] : entries) {
    const std::string list = "<ul>" + copies_of(entry, 20) + "</ul>";
    EXPECT_EQ(main_text(within_site(fmt::format("<main>{}{}</main>", introduction, list))),
              prose_on("lists", 2) + copies_of(text, 20));
    EXPECT_THAT("\n" + main_text(within_site(list)), HasSubstr(copies_of(text, 20)));
  }
}

TEST(MainText, AListWithAFewLinksIsKeptWhole) {
  const std::string list = "<ul><li>Flour, two cups<li><a href=/y>Dry yeast</a><li>Salt</ul>";
  const std::string links = "<ul><li><a href=/a>Another story</a><li><a href=/b>And one</a></ul>";
  EXPECT_EQ(
      main_text(within_site("<article>" + paragraph_on("bread") + list + links + "</article>")),
      prose_on("bread") + "\nFlour, two cups\nDry yeast\nSalt");
}

TEST(MainText, AnyScriptIsProse) {
  for (const std::string sentence : {"河水在夜里上涨，没有人能够过河。", "夜のうちに川が増水した。",
                                     "Ночью река поднялась, и никто не смог её перейти."}) {
    const std::string page = "<div>" + copies_of("<p>" + sentence, 3) + "</div><div>2020</div>";
    EXPECT_EQ(main_text(within_site(page)) + "\n", copies_of(sentence + "\n", 3));
  }
  EXPECT_EQ(main_text("<ruby>川<rp>(<rt>かわ<rp>)</ruby>を<b>渡</b>る"), "川を渡る");
}

TEST(MainText, ReferencesAreDecodedAsInBrowsers) {
  EXPECT_EQ(main_text("&lt;&eacute;&check;&NotEqualTilde;&#233;&#X1F600;&#150;&amp;lt;"),
            "<é✓≂̸é😀–&lt;");
  EXPECT_EQ(main_text("&copy 2020&nbsp;&nbsp;&notit; R&D &nope; &# &"),
            "© 2020 ¬it; R&D &nope; &# &");
  EXPECT_EQ(main_text("&#0;&#xd800;&#x110000;&#99999999999999999999;"), copies_of("\ufffd", 4));
}

TEST(MainText, BadMarkupIsReadAsInBrowsers) {
  EXPECT_EQ(main_text("1 < 2 <3 <b title='a>b'>x</i></B> <!-- <p>no --> y<!-->z<a hre"),
            "1 < 2 <3 x yz");
  EXPECT_EQ(main_text("<script>'</div><p>no'</SCRIPT ><script src='a'/>yes</html> too"), "yes too");
  EXPECT_EQ(main_text("<svg><text>no<p>yes"), "yes");
  EXPECT_EQ(main_text("<ul><li hidden>no<li>yes</ul><p hidden>no<p>this too"), "yes\nthis too");
  EXPECT_EQ(main_text("<div><table><td>a</div><td>b</table>"), "a | b");
  EXPECT_EQ(main_text("a\xffz"), "a\ufffdz");
}

TEST(MainText, NoTextIsLostAtAnyDepth) {
  for (const std::string start :
       {"<div>", "<b>", "<table><tr><td>", "<ul><li>", "<x-y>", "<math>"}) {
    EXPECT_EQ(main_text(copies_of(start, 100'000) + "deep" + copies_of("</i>", 100'000)), "deep");
  }
  EXPECT_TRUE(main_text(copies_of("<div>x", 100'000)) + "\n" == copies_of("x\n", 100'000));
}

TEST(MainText, GiantTablesAndTagsAreReadWhole) {
  EXPECT_TRUE(main_text("<table>" + copies_of("<tr><td>a<td>b", 100'000)) + "\n" ==
              copies_of("a | b\n", 100'000));
  std::string tag = "<p";
  for (int i = 0; i < 200'000; ++i) tag += " a" + std::to_string(i) + "=1";
  EXPECT_EQ(main_text(tag + ">text"), "text");
}

TEST(MainText, AnyMarkupGivesValidUtf8) {
  const std::string pieces[] = {"<",
                                "</",
                                ">",
                                "/>",
                                " class=",
                                "nav",
                                "comment",
                                "p",
                                "div",
                                "td",
                                "a",
                                "pre",
                                "table",
                                "svg",
                                " href=x",
                                "li",
                                "&",
                                "#x",
                                "d8",
                                ";",
                                "<!--",
                                "-->",
                                "\"",
                                "\xe2",
                                "日",
                                " ",
                                "\r\n",
                                "<p>",
                                "<div>",
                                "</div>",
                                prose_on("it"),
                                "<sup>",
                                "<math>",
                                "<mfrac>",
                                "<td rowspan=3>",
                                "<tr>",
                                "&nbsp;",
                                "<code>",
                                "7"};
  for (int page = 0; page < 3000; ++page) {
    std::string html;
    for (int i = 0; i < 150; ++i) html += pieces[random_bits(page, i) % std::size(pieces)];
    ASSERT_FALSE(find_invalid_utf8(main_text(html))) << html;
  }
}

}  // namespace
}  // namespace triax
