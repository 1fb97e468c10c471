// A document as fastText reads it, in the same way for training and for scoring.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fasttext {
class Dictionary;
}

namespace triax::corpus {

constexpr std::string_view fasttext_label_prefix = "__label__";
constexpr std::string_view fasttext_line_end = "</s>";

// The words of the text's first `most_bytes`, each followed by a space. They stay as they are, but
// those that fastText would take for a label or for the line's end are left out.
std::string fasttext_line(std::string_view text, size_t most_bytes);

// The rows of the input matrix that stand for such a line.
std::vector<int32_t> fasttext_features(const fasttext::Dictionary& dictionary,
                                       const std::string& line);

}  // namespace triax::corpus
