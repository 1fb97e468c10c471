// The built-in readers, which add to a set's records the fields that a template cannot make.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "corpus/tasks/records.h"

namespace triax::corpus {

std::vector<std::string> reader_names();

// A reader may also join or split records. Throws InputError.
void apply_reader(std::string_view name, std::vector<DataRecord>& records);

}  // namespace triax::corpus
