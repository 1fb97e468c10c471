// line_features PAGE...: prints what scripts/train_extractor.py learns from, as a line of JSON for
// each page. It has each line's text and verdict by the rules, and its features in hexadecimal.
#include "corpus/web/line_features.h"

#include <fmt/format.h>

#include "base/json_string.h"
#include "corpus/records/byte_source.h"
#include "corpus/web/charset.h"
#include "corpus/web/line_model.h"

namespace {

using namespace triax::corpus;

void print_page(const char* file) {
  ByteSource source(file);
  std::string bytes;
  for (std::string_view block; !(block = source.next_block()).empty();) bytes += block;
  const std::string html = to_utf8(bytes, "", /*is_html=*/true);
  const ChosenLines chosen(html);
  const LineFeatures features(chosen);
  fmt::print(R"({{"suits_model":{},"lines":[)", suits_line_model(chosen));
  for (size_t i = 0; i < chosen.lines.size(); ++i) {
    std::string text;
    chosen.append_text(chosen.lines[i], text);
    fmt::print(
        R"({}{{"text":{},"rules":{},"skipped":{},"links":{},"continues":{},"features":"{:02x}"}})",
        i > 0 ? "," : "", triax::json_string(text), chosen.kept[i], chosen.is_plain_boilerplate(i),
        chosen.lines[i].link_length, i > 0 && continues_block(chosen, i),
        fmt::join(features.describe(i), ""));
  }
  fmt::print("]}}\n");
}

}  // namespace

int main(int count, char** arguments) {
  for (int i = 1; i < count; ++i) print_page(arguments[i]);
}
