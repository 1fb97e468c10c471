// triax doctor: what this machine or job has, and whether it computes and communicates correctly.
#include <fmt/core.h>

#include <memory>

#include "app/cli/command.h"
#include "base/error.h"
#include "corpus/records/formats.h"
#include "runtime/launch/launch.h"

namespace triax::app {
namespace {

int run_doctor(bool as_json) {
  const auto report = [&](const runtime::Findings& findings) {
    fmt::print("{}", as_json ? findings.json() : findings.text());
    std::fflush(stdout);
    if (!findings.is_healthy()) throw Error("some results are wrong; do not train here");
  };
  return runtime::examine_system(runtime::describe_library("Arrow", corpus::arrow_plugin()),
                                 report);
}

}  // namespace

Command doctor_command() {
  const auto as_json = std::make_shared<bool>(false);
  return {.name = "doctor",
          .summary = "List the hardware and libraries, and check every operation and collective",
          .example = "mpirun -np 8 triax doctor",
          .arguments = {{"--json", as_json.get(), "Print the findings as JSON"}},
          .run = [as_json] { return run_doctor(*as_json); }};
}

}  // namespace triax::app
