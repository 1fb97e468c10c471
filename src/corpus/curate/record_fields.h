// The fields of a document other than its text, for filters that judge by them.
#pragma once

#include <optional>
#include <string_view>

#include "corpus/curate/stage_stats.h"
#include "corpus/records/value.h"

namespace triax::corpus::curate {

Value record_of(const Document& document);

// Dots in `path` lead into objects, also those that a table's cell holds as JSON. Nothing if the
// field is absent, null or empty. Throws an InputError without a place if it is ambiguous.
std::optional<Value> find_field(const Value& record, std::string_view path);

}  // namespace triax::corpus::curate
