#include "app/cli/output.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/error.h"

namespace triax::app {
namespace {

std::atomic<bool> was_interrupted = false;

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

void write_outputs(const std::vector<Path>& outputs, const std::vector<std::string>& contents,
                   bool overwrite) {
  std::deque<AtomicFile> files;
  for (size_t i = 0; i < outputs.size(); ++i) files.emplace_back(outputs[i]).write(contents[i]);
  commit_outputs(files, outputs, overwrite);
}

std::vector<Path> files_in(const std::optional<Path>& folder, std::vector<Path> names) {
  if (!folder) return {};
  for (Path& name : names) name = *folder / name;
  return names;
}

void catch_interruptions() {
  struct sigaction action{};
  action.sa_handler = [](int) { was_interrupted = true; };
  action.sa_flags = SA_RESETHAND;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited{};
    sigaction(signal, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);  // as under nohup
  }
}

void stop_if_interrupted() {
  if (was_interrupted) throw Error("interrupted; nothing was written");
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
