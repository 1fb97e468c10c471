// One rank of the tests under mpirun: mpi_rank TIMEOUT SCENARIO [ARGUMENT].
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <string>
#include <thread>
#include <vector>

#include "runtime/backends/reference/reference.h"
#include "runtime/comm/host.h"
#include "runtime/transports/mpi/mpi.h"
#include "runtime/transports/scenarios.h"

namespace triax::testing {
namespace {

using namespace runtime;

void freeze_by(const std::string& means) {
  if (means == "stop") std::raise(SIGSTOP);
  if (means == "kill") std::raise(SIGKILL);
  std::this_thread::sleep_for(std::chrono::minutes(5));
}

// Prints each rank's first neighbour on its node, and the number of threads of all ranks.
void print_places(Group& world) {
  const std::vector<std::string> nodes = world.gather_bytes(world.node());
  const double threads = sum_over(world, {1.0 * cores_for_rank(world)})[0];
  if (world.rank() != 0) return;
  fmt::print("nodes");
  for (const std::string& node : nodes) {
    fmt::print(" {}", std::ranges::find(nodes, node) - nodes.begin());
  }
  fmt::print(", threads {}\n", threads);
}

int run_rank(const std::vector<std::string>& words) {
  const auto device = make_reference_device();
  return run_mpi_rank(*device, std::stod(words.at(1)), [&](Group& world) {
    if (words.at(2) == "contract") {
      check_contract(world, *device, words.at(3));
      print_places(world);
    } else {
      provoke(words[2], world, *device, [&] { freeze_by(words.at(3)); });
    }
  });
}

}  // namespace
}  // namespace triax::testing

int main(int argc, char** argv) { return triax::testing::run_rank({argv, argv + argc}); }
