#include "corpus/filters/fasttext_input.h"

#include <fasttext/dictionary.h>

#include <algorithm>
#include <sstream>

#include "base/unicode.h"

namespace triax::corpus {

std::string fasttext_line(std::string_view text, size_t most_bytes) {
  while (most_bytes > 0 && most_bytes < text.size() && is_continuation_byte(text[most_bytes])) {
    --most_bytes;
  }
  text = text.substr(0, most_bytes);
  const auto parts_words = [](char byte) {
    return byte == ' ' || byte == '\0' || (byte >= '\t' && byte <= '\r');
  };
  std::string line;
  line.reserve(text.size() + 1);
  while (!text.empty()) {
    const std::string_view word(text.begin(), std::ranges::find_if(text, parts_words));
    if (!word.empty() && word != fasttext_line_end && !word.starts_with(fasttext_label_prefix)) {
      line.append(word) += ' ';
    }
    text.remove_prefix(std::min(word.size() + 1, text.size()));
  }
  return line;
}

std::vector<int32_t> fasttext_features(const fasttext::Dictionary& dictionary,
                                       const std::string& line) {
  std::istringstream stream(line + '\n');
  std::vector<int32_t> features;
  std::vector<int32_t> labels;
  dictionary.getLine(stream, features, labels);
  return features;
}

}  // namespace triax::corpus
