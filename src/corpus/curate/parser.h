// Turns records into documents: parses JSON, decodes responses and extracts pages' main text.
#pragma once

#include <string_view>

#include "corpus/curate/document.h"
#include "corpus/curate/raw_records.h"
#include "corpus/records/json_text.h"

namespace triax::corpus::curate {

// For one thread.
class Parser {
 public:
  explicit Parser(const Source& source);

  // Fills the document, whose id is always set, and gives the reason to drop it, if there is one.
  // Throws DamageError, after moving the record's position to the damage if it can.
  std::string_view parse(RawRecord& record, Document& document);

 private:
  std::string_view take_text(RawRecord& record, Document& document);

  JsonTextReader json_;
};

}  // namespace triax::corpus::curate
