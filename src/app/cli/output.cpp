#include "app/cli/output.h"

#include <atomic>
#include <csignal>

#include "base/error.h"

namespace triax::app {
namespace {

std::atomic<bool> was_interrupted = false;

void check_output_file(const Path& output, const std::vector<Path>& inputs, bool overwrite) {
  std::error_code ignored;
  if (!exists(output, ignored)) return;
  if (!is_regular_file(output, ignored)) {
    throw InputError("{}: is {}; choose another --output", output.string(),
                     is_directory(output, ignored) ? "a folder" : "not a regular file");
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

Publication::Check output_check(const std::vector<Path>& outputs, bool overwrite,
                                const std::vector<Path>& inputs) {
  return [=] {
    for (const Path& output : outputs) check_output_file(output, inputs, overwrite);
  };
}

void check_outputs(const std::vector<Path>& outputs, bool overwrite,
                   const std::vector<Path>& inputs) {
  if (outputs.empty()) return;
  check_output_folder(outputs[0].parent_path());
  output_check(outputs, overwrite || Publication::is_unfinished(outputs), inputs)();
}

std::unique_ptr<Publication> claim_outputs(const std::vector<Path>& outputs, bool overwrite,
                                           const std::vector<Path>& inputs) {
  if (outputs.empty()) return nullptr;
  return std::make_unique<Publication>(outputs, output_check(outputs, overwrite, inputs));
}

void write_outputs(Publication& publication, const std::vector<Path>& outputs,
                   const std::vector<std::string>& contents) {
  for (size_t i = outputs.size(); i-- > 0;) publication.open(outputs[i]).write(contents[i]);
  publication.commit();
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

bool is_interrupted() { return was_interrupted; }

void stop_if_interrupted() {
  if (was_interrupted) throw Error("interrupted; nothing was written");
}

}  // namespace triax::app
