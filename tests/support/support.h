// What tests of all modules share: scratch folders, outside data, and running programs.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "base/files.h"

namespace triax::testing {

using ::testing::HasSubstr;

// A new folder, removed with all that it holds at the end of the scope.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const Path& path() const { return path_; }
  Path operator/(const Path& name) const { return path_ / name; }

  // Writes a file, making the folders that lead to it, and gives its path.
  Path write(const Path& name, std::string_view bytes) const;

 private:
  Path path_;
};

Path source_path(const Path& relative);  // in the repository
Path shared_path(const Path& relative);  // in the public test data, ../shared/data
Path triax_program();
Path peer_python();  // a Python with Hugging Face's tokenizers, which `./run test --peers` makes
// One with torch, transformers and lm-eval: in $TRIAX_PEERS, or else from `./run test --peers`.
Path torch_python();

// The folder of a Hub model, from the usual cache or else downloaded. If it cannot be had, the path
// does not exist: give it to SKIP_WITHOUT. Apart from this, tests and the programs that they start
// run with HF_HUB_OFFLINE=1, so a mistyped path never reaches the network.
Path hub_model(const std::string& name);

// The message of the InputError that `action` throws; anything else fails the test.
std::string refusal(const std::function<void()>& action);

struct Outcome {
  int status = 0;  // 128 + the signal, if one ended it
  std::string out;
  std::string err;
};

// Runs a program, found on PATH, in `folder` and waits for it. An mpirun, be it the program or
// started by it, that gets stuck after its last rank has ended is killed, and `err` says so.
Outcome run_program(const std::vector<std::string>& words, const Path& folder = ".");

// The words that start `ranks` MPI processes on this machine; append the program's.
std::vector<std::string> mpirun(int ranks);

// Whether `condition` comes to hold within half a minute.
bool eventually(const std::function<bool()>& condition);

// Whether `path` is missing. Under CI, where no test may skip, that also fails the test.
bool lacks(const Path& path);

}  // namespace triax::testing

#define SKIP_WITHOUT(path) \
  if (::triax::testing::lacks(path)) GTEST_SKIP() << "needs " << (path)
