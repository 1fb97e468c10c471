// Checks a DataSpec, and opens and checks the files that it names.
#pragma once

#include <string>
#include <vector>

#include "corpus/tokens/dataset.h"
#include "corpus/tokens/token_source.h"

namespace triax::corpus {

// One for each of spec.sources and then of spec.validation_sources. Adds to `notes` what is worth
// knowing but not wrong.
std::vector<TokenSource> open_sources(const DataSpec& spec, std::vector<std::string>& notes);

// Makes the documents of all sources start alike, and gives the token that they start with.
std::optional<int32_t> align_document_starts(const DataSpec& spec,
                                             std::vector<TokenSource>& sources,
                                             std::vector<std::string>& notes);

}  // namespace triax::corpus
