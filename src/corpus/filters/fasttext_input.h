// What fastText is given: documents, alike for training and for scoring, and checked model files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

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

constexpr int32_t fasttext_magic = 793712314;
constexpr int32_t fasttext_version = 12;

// Throws an InputError that names the file, unless it is a whole, consistent, supervised model.
void check_fasttext_file(const Path& file);

}  // namespace triax::corpus
