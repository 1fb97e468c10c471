// Carries a JSON record's other members over as they were written, so that no number is rounded.
#pragma once

#include <string_view>

#include "corpus/curate/document.h"

namespace triax::corpus::curate {

// Sets the document's id, if the record has one, and its fields. `record` is a JSON object that
// a parser has accepted. If the text is elsewhere, a member "text" is renamed "original_text".
void take_members(std::string_view record, std::string_view text_field, Document& document);

}  // namespace triax::corpus::curate
