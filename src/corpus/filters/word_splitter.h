// Divides text without spaces into words, by the rules of spaCy's English tokenizer.
#pragma once

#include "corpus/filters/segmentation.h"

namespace triax::corpus {

void append_words(std::string_view piece, Segments& words);

}  // namespace triax::corpus
