// The check that keeps the code to the groups of docs/architecture.md.
#include "app/cli/project.h"

namespace triax::testing {
namespace {

Outcome check_include(const std::string& file, const std::string& line) {
  const TemporaryFolder folder;
  create_directories((folder / file).parent_path());
  folder.write(file, "#include <vector>\n" + line + "\n");
  return run_program({"python3", source_path("scripts/check_layers.py"), folder.path()});
}

TEST(Layers, AnIncludeThatCrossesTheGroupsIsRefused) {
  const std::pair<std::string, std::string> crossings[] = {
      {"base/a.h", "runtime/device/device.h"},
      {"model/infer/a.cpp", "runtime/backends/cpu/cpu.h"},
      {"corpus/web/a.h", "model/layers/block.h"},
      {"train/loop/a.h", "corpus/tasks/task.h"},
      {"eval/study/a.h", "train/loop/train.h"},
      {"app/cli/a.cpp", "runtime/transports/mpi/mpi.h"},
      {"model/hf/a.h", "model/../app/cli/command.h"}};
  for (const auto& [file, header] : crossings) {
    const Outcome outcome = check_include(file, "#include \"" + header + "\"");
    EXPECT_EQ(outcome.status, 1) << file;
    EXPECT_THAT(outcome.err, HasSubstr(file + ":2: "));
  }
  EXPECT_EQ(check_include("base/a.h", "#include <app/cli/command.h>").status, 1);
  EXPECT_EQ(check_include("tools/a.h", "").status, 1);
  EXPECT_EQ(check_include("train/loop/a.h", "#include \"corpus/tokens/blend.h\"").status, 0);
}

}  // namespace
}  // namespace triax::testing
