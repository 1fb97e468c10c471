// The files of a recipe's sources, in groups that are each read as one stream.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "corpus/curate/recipe.h"

namespace triax::corpus::curate {

struct InputFile {
  std::string path;
  size_t name_begin = 0;  // where its name starts: after the folder that its source's files share
  int64_t bytes = 0;

  std::string name() const;  // valid UTF-8
};

struct InputGroup {
  size_t source = 0;
  std::vector<InputFile> files;
  int64_t bytes = 0;
  // A WARC record may go on in the next group's files.
  std::shared_ptr<const std::vector<Path>> source_files;
  size_t first_file = 0;  // among those
};

struct Inputs {
  std::vector<InputGroup> groups;
  std::vector<std::string> notes;  // about skipped files
  std::string description;         // like describe_settings; it changes if any file does
};

// Throws InputError for a source without files, a pipe, or an input in the output folder.
Inputs find_inputs(const Recipe& recipe);

// Throws InputError if writing the output could harm `input`.
void refuse_inside_output(const Path& input, const Recipe& recipe);

}  // namespace triax::corpus::curate
