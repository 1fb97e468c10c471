// Revises the rules' choice of lines with gradient-boosted trees, which scripts/train_extractor.py
// fits to labelled pages.
#pragma once

#include "corpus/web/line_choice.h"

namespace triax::corpus {

// Whether the page is within the range of sizes that the trees were fitted to.
bool suits_line_model(const ChosenLines& chosen);

// Whether the line goes on a table or a listing of code, which is kept or dropped as a whole.
bool continues_block(const ChosenLines& chosen, size_t line);

void choose_by_model(ChosenLines& chosen);

}  // namespace triax::corpus
