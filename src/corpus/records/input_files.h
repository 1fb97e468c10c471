// Turns the INPUT words of a command line, which are files, globs and folders, into a list of
// files.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "corpus/records/listed_files.h"

namespace triax::corpus {

// The file's name in lower case, without the ending of a compressor.
Path plain_name(const Path& file);

enum class WebFormat : uint8_t { html, warc };

std::optional<WebFormat> web_format_by_name(const Path& file);

struct InputOptions {
  bool takes_web = false;  // HTML, WARC and WET files too
  Path output;             // a folder whose files are never inputs
};

struct InputFiles {
  std::vector<Path> files;
  int64_t bytes = 0;                       // as stored; a pipe counts as empty
  std::map<std::string, int64_t> skipped;  // the other files of folders, by type
};

// The inputs keep their order, and the files of each are sorted. Throws InputError for an input
// that gives no file.
InputFiles find_input_files(const std::vector<std::string>& inputs,
                            const InputOptions& options = {});

// Such as "3 .dat and 1 hidden".
std::string describe_skipped(const std::map<std::string, int64_t>& skipped);

}  // namespace triax::corpus
