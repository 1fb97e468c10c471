// Arrow's values as JSON.
#pragma once

#include <arrow/type_fwd.h>

#include <string>

namespace triax::corpus {

// Lists and structs keep their form. Dates, decimals and the like become strings. Bytes that are
// not UTF-8, and numbers that are not finite, become null.
void append_json_value(const arrow::Array& values, int64_t index, std::string& json);

}  // namespace triax::corpus
