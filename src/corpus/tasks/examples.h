// Finds a data set's files, and reads the examples of a task from them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "corpus/records/value.h"
#include "corpus/tasks/task.h"

namespace triax::corpus {

// Which files to take from a folder.
enum class Split : uint8_t { scored, shots };

// `data` is a file, a glob or a folder. Throws InputError if it gives no file, or if a folder has
// several sets that fit; names that differ only in their numbers are parts of one set.
std::vector<Path> find_data_files(const Task& task, const Path& data, Split split);

// Whether `data` is a folder with files that are named for the shots' split.
bool has_shots_split(const Task& task, const Path& data);

// Such as valid-labels.lst for valid.jsonl, or dev.gold.txt for dev.data.txt.
std::optional<Path> find_label_file(const Path& file);

struct Example {
  std::string place;  // FILE:LINE
  Value fields;       // the record's, those that the task's reader adds, and under the task's names
  std::vector<std::string> choices;  // none if the task has one answer
  int64_t label = 0;                 // the right choice
  std::vector<bool> truths;          // of each choice, if several may be right
  std::vector<std::string> answers;  // that count as right, if the task generates
  std::string group;
  uint64_t identity = 0;  // the same for the same question, whichever file it is in

  // Throws an InputError that names the place.
  const std::string& field(std::string_view name) const;
};

// `data` is a file, a glob or a folder. There is at least one example, and each fills the task's
// templates; anything else is an InputError.
std::vector<Example> read_examples(const Task& task, const Path& data, Split split = Split::scored);

// The indexes, in rising order, of at most `limit` examples: the first of each value of `field`,
// then the second, and so on. The labels alternate, so that a round cut short stays balanced.
std::vector<size_t> take_evenly(std::span<const Example> examples, std::string_view field,
                                int64_t limit);

}  // namespace triax::corpus
