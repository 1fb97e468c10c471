// Reads the examples of a task from a data set's files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "corpus/records/value.h"
#include "corpus/tasks/data_files.h"
#include "corpus/tasks/task.h"

namespace triax::corpus {

struct Example {
  std::string place;  // FILE:LINE
  Value fields;       // the record's, those that the task's reader adds, and under the task's names
  std::vector<std::string> choices;  // none if the task has one answer
  int64_t label = 0;                 // the right choice
  uint64_t identity = 0;             // the same for the same question, whichever file it is in

  // Throws an InputError that names the place.
  const std::string& field(std::string_view name) const;
};

// `data` is a file, a glob or a folder. There is at least one example, and each fills the task's
// templates; anything else is an InputError.
std::vector<Example> read_examples(const Task& task, const Path& data, Split split = Split::scored);

}  // namespace triax::corpus
