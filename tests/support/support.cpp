#include "support/support.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "model/load/find_model.h"
#include "support/stuck_mpirun.h"

namespace triax::testing {
namespace {

using namespace model;

const HubSettings users_hub_settings = [] {
  HubSettings settings = HubSettings::from_environment();
  setenv("HF_HUB_OFFLINE", "1", 1);
  return settings;
}();

}  // namespace

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "triax-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw Error("cannot make {}", name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  remove_all(path_, ignored);
}

Path TemporaryFolder::write(const Path& name, std::string_view bytes) const {
  Path file = path_ / name;
  create_directories(file.parent_path());
  write_file(file, bytes);
  return file;
}

Path source_path(const Path& relative) { return TRIAX_SOURCE_DIR / relative; }
Path shared_path(const Path& relative) { return source_path("../shared/data") / relative; }
Path triax_program() { return TRIAX_BINARY_DIR "/bin/triax"; }
Path peer_python() { return source_path("build/python/bin/python"); }

Path torch_python() {
  const char* peers = std::getenv("TRIAX_PEERS");
  return source_path(peers != nullptr && *peers != '\0' ? peers : "build/peers") / "bin/python";
}

Path hub_model(const std::string& name) {
  const TemporaryFolder empty;
  HubSettings settings = users_hub_settings;
  std::string cause;
  for (const bool offline : {true, users_hub_settings.offline}) {
    try {
      settings.offline = offline;
      return find_model(settings, name, empty.path(), ModelFiles::all);
    } catch (const Error& error) {
      cause = error.what();
    }
  }
  fmt::print(stderr, "{}\n", cause);
  return "the Hub model " + name;
}

std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  ADD_FAILURE() << "the input was accepted";
  return {};
}

Outcome run_program(const std::vector<std::string>& words, const Path& folder) {
  const TemporaryFolder capture;
  const Path out = capture / "out";
  const Path err = capture / "err";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());

  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (const std::string& word : words) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) throw Error("cannot start {}", words[0]);

  const std::string remark =
      await_end(child) ? "mpirun got stuck after its last rank, and was killed\n" : "";
  fmt::print(stderr, "{}", remark);
  int status = 0;
  waitpid(child, &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read_file(out),
          read_file(err) + remark};
}

std::vector<std::string> mpirun(int ranks) {
  // Open MPI leaks, from plug-ins that it unloads, so no suppression can name them.
  return {"mpirun", "--allow-run-as-root", "--oversubscribe", "-x", "ASAN_OPTIONS=detect_leaks=0",
          "-n",     std::to_string(ranks)};
}

bool eventually(const std::function<bool()>& condition) {
  for (int tries = 0; tries < 3000 && !condition(); ++tries) usleep(10'000);
  return condition();
}

bool lacks(const Path& path) {
  if (exists(path)) return false;
  if (std::getenv("TRIAX_NO_SKIPS") != nullptr) ADD_FAILURE() << path << " is missing";
  return true;
}

}  // namespace triax::testing
