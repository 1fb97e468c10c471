// Finds the files of a data set: one split's among those of a folder, and the labels beside a file.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/files.h"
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

}  // namespace triax::corpus
