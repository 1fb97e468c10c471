#include "runtime/transports/mpi/launcher.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <string>

#include "base/error.h"
#include "base/machine.h"
#include "runtime/transports/mpi/mpi.h"

namespace triax::runtime {
namespace mpi {
namespace {

std::optional<Launch> launch_in(const char* tasks_variable, const char* task_variable) {
  const auto tasks = number_in_environment(tasks_variable);
  if (!tasks) return std::nullopt;
  return Launch{static_cast<int>(*tasks),
                static_cast<int>(number_in_environment(task_variable).value_or(0))};
}

// Whether srun opened salloc's interactive shell, or another step that is not the user's.
bool is_special_slurm_step() {
  constexpr int64_t first_special_step = 0xfffffff0;
  const int64_t step = number_in_environment("SLURM_STEP_ID").value_or(0);
  return step < 0 || step >= first_special_step;
}

// A launcher other than srun, such as prun, that says nothing but what PMIx needs.
std::optional<Launch> launch_by_pmix() {
  const auto task = number_in_environment("PMIX_RANK");
  const char* job = std::getenv("PMIX_NAMESPACE");
  if (!task || (job != nullptr && std::string_view(job).starts_with("slurm.pmix."))) {
    return std::nullopt;
  }
  return Launch{std::nullopt, static_cast<int>(*task)};
}

std::optional<Launch> launch_by_srun() {
  // A batch script has SLURM_NTASKS and SLURM_PROCID too, but belongs to no step.
  return is_special_slurm_step() ? std::nullopt : launch_in("SLURM_STEP_NUM_TASKS", "SLURM_PROCID");
}

// The host's name, a space, and a digit for each core up to the last that this process may use.
std::string describe_affinity() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  std::string digits(usable_cores(), '1');
  if (cpu_set_t mask; sched_getaffinity(0, sizeof mask, &mask) == 0) {
    digits.clear();
    for (int core = 0; core < CPU_SETSIZE; ++core) digits += CPU_ISSET(core, &mask) ? '1' : '0';
    digits.erase(digits.rfind('1') + 1);
  }
  return fmt::format("{} {}", host.data(), digits);
}

}  // namespace

std::optional<int64_t> number_in_environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  const std::string_view text(value);
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) {
    throw InputError("the environment variable {} is \"{}\"; set it to a whole number or unset it",
                     name, text);
  }
  return number;
}

std::optional<Launch> find_launch() {
  // Within an allocation other launchers start their daemons with srun, so its variables come last.
  if (const auto launch = launch_in("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK")) return launch;
  std::optional<Launch> launch = launch_in("PMI_SIZE", "PMI_RANK");
  if (!launch || launch->tasks == 1) {
    if (const auto by_pmix = launch_by_pmix()) return by_pmix;
  }
  if (!launch) launch = launch_by_srun();
  // A lone task may be a shell, and its launcher may be one that MPI cannot start under.
  return launch && launch->tasks != 1 ? launch : std::nullopt;
}

double share_of_cores(const std::vector<std::vector<bool>>& masks, int own) {
  double share = 0;
  for (size_t core = 0; core < masks[own].size(); ++core) {
    const auto has_core = [&](const auto& mask) { return core < mask.size() && mask[core]; };
    if (masks[own][core]) share += 1.0 / std::ranges::count_if(masks, has_core);
  }
  return share + 1e-9;  // so that three thirds round down to 1
}

double share_of_cores(Group& world) {
  const std::string own = describe_affinity();
  const std::string host = own.substr(0, own.rfind(' ') + 1);
  const std::vector<std::string> all = world.gather_bytes(own);
  std::vector<std::vector<bool>> masks;
  int own_index = 0;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (!all[rank].starts_with(host)) continue;
    if (rank == world.rank()) own_index = static_cast<int>(masks.size());
    std::vector<bool>& mask = masks.emplace_back();
    for (const char digit : all[rank].substr(host.size())) mask.push_back(digit == '1');
  }
  const double share = share_of_cores(masks, own_index);
  // A container's quota, where it is below the mask, is for all of the machine's ranks together.
  const int usable = usable_cores();
  if (usable == std::count(masks[own_index].begin(), masks[own_index].end(), true)) return share;
  return std::min(share, static_cast<double>(usable) / masks.size());
}

}  // namespace mpi

bool started_by_launcher() { return mpi::find_launch().has_value(); }

int cores_for_rank(Group& world) {
  return std::max(1, static_cast<int>(mpi::share_of_cores(world)));
}

}  // namespace triax::runtime
