// The fields of a document other than its text, for filters that judge by them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "corpus/curate/stage_stats.h"
#include "corpus/records/value.h"

namespace triax::corpus::curate {

class RecordFields {
 public:
  explicit RecordFields(const Document& document);

  // Dots in `path` lead into objects, also those that a table's cell holds as JSON. Nothing if the
  // field is absent, null or empty. Throws an InputError if it is ambiguous.
  std::optional<Value> find(std::string_view path) const;

 private:
  const Document& document_;
  Value record_;
};

}  // namespace triax::corpus::curate
