// Reads the records of one file of a data set: JSON values or a table, known by content.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "corpus/tasks/value.h"

namespace triax::corpus {

struct DataRecord {
  std::string place;  // FILE:LINE
  Value fields;
  std::string identity;  // a reader may set it: records that share one give each other away
};

// Runs `action`, and puts the place before the message of any InputError.
template <typename Action>
decltype(auto) at_place(const std::string& place, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    throw InputError("{}: {}", place, error.what());
  }
}

// `columns` names the cells of a table whose first row has as many cells and none of these names.
std::vector<DataRecord> read_records(const Path& file, const std::vector<std::string>& columns);

}  // namespace triax::corpus
