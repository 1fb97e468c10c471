#include "app/cli/output.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace triax::app {
namespace {

void check_output_file(const Path& output, const std::vector<Path>& inputs, bool overwrite) {
  std::error_code ignored;
  if (!exists(output, ignored)) return;
  if (is_directory(output, ignored)) {
    throw InputError("{}: is a folder; choose another --output", output.string());
  }
  for (const Path& input : inputs) {
    if (!equivalent(input, output, ignored)) continue;
    throw InputError("{}: already exists and is one of the inputs; choose another --output",
                     output.string());
  }
  if (overwrite) return;
  throw InputError("{}: already exists; choose another --output, or pass --overwrite to replace it",
                   output.string());
}

}  // namespace

void check_outputs(const std::vector<Path>& outputs, bool overwrite,
                   const std::vector<Path>& inputs) {
  for (const Path& output : outputs) check_output_file(output, inputs, overwrite);
}

void commit_outputs(std::deque<AtomicFile>& files, const std::vector<Path>& outputs,
                    bool overwrite) {
  for (AtomicFile& file : files) file.sync();
  check_outputs(outputs, overwrite);
  for (AtomicFile& file : files) file.commit();
}

OutputFolder::OutputFolder(const Path& folder) {
  const Path place = folder.empty() ? "." : folder;
  std::error_code error;
  for (Path above = place; above.has_relative_path() && !exists(above, error);) {
    made_.push_back(above);
    above = above.parent_path();
  }
  create_directories(place, error);
  if (error || access(place.c_str(), W_OK) != 0) {
    throw InputError("{}: cannot write into it as a folder ({}); choose another --output",
                     place.string(), error ? error.message() : std::strerror(errno));
  }
}

OutputFolder::~OutputFolder() {
  for (const Path& folder : made_) rmdir(folder.c_str());
}

}  // namespace triax::app
