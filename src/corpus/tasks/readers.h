// The built-in readers, which add to a set's records the fields that a template cannot make.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "corpus/records/record_reader.h"

namespace triax::corpus {

struct TaskRecord : Record {
  std::string identity;  // a reader may set it: records that share one reveal each other's answers
};

std::vector<std::string> reader_names();

std::string reader_field(std::string_view name);  // the main one that it reads; empty for no reader

// A reader may also join or split records. Throws InputError.
void apply_reader(std::string_view name, std::vector<TaskRecord>& records);

}  // namespace triax::corpus
