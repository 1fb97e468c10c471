// Arrow's values as the cells of a RawRecord's row.
#pragma once

#include <arrow/type_fwd.h>

#include "corpus/records/value.h"

namespace triax::corpus {

// Strings, dates, decimals and the like are text. All else is JSON, which for a long list of
// numbers is far smaller than a Value for each. Bytes that are not UTF-8, and numbers that are not
// finite, become null.
Value cell_at(const arrow::Array& values, int64_t index);

}  // namespace triax::corpus
