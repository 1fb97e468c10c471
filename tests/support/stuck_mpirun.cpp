#include "support/stuck_mpirun.h"

#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <iterator>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace triax::testing {
namespace {

// How long mpirun may outlive its last rank. tests/app/faults/jobs.py has the same rule.
constexpr int stuck_seconds = 10;

struct Process {
  pid_t id = 0;
  pid_t parent = 0;
  bool is_mpirun = false;
  bool has_ended = false;
  bool has_reaped = false;  // some child
};

std::vector<Process> all_processes() {
  std::vector<Process> processes;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    std::string line;
    std::getline(std::ifstream(entry.path() / "stat"), line);
    const size_t name_end = line.rfind(") ");
    if (name_end == std::string::npos) continue;  // no process, or one that has just gone
    std::istringstream rest(line.substr(name_end + 1));
    const std::vector<std::string> fields(std::istream_iterator<std::string>(rest), {});
    const std::string& threads = fields.at(17);
    const std::string& page_faults_of_reaped_children = fields.at(8);
    processes.push_back({.id = std::stoi(line),
                         .parent = std::stoi(fields[1]),
                         .is_mpirun = line.find(" (mpirun) ") != std::string::npos,
                         .has_ended = fields[0] == "Z" && threads == "1",
                         .has_reaped = page_faults_of_reaped_children != "0"});
  }
  return processes;
}

// The mpiruns, from `root` down, that have started ranks and have none left.
std::vector<pid_t> mpiruns_alone(pid_t root) {
  const std::vector<Process> processes = all_processes();
  std::vector<Process> family;
  std::ranges::copy_if(processes, std::back_inserter(family),
                       [&](const Process& process) { return process.id == root; });
  std::vector<pid_t> alone;
  while (!family.empty()) {
    const Process process = family.back();
    family.pop_back();
    bool has_started = process.has_reaped;
    bool has_ranks = false;
    for (const Process& child : processes) {
      if (child.parent != process.id) continue;
      family.push_back(child);
      has_started = true;
      has_ranks = has_ranks || !child.has_ended;
    }
    if (process.is_mpirun && has_started && !has_ranks) alone.push_back(process.id);
  }
  return alone;
}

}  // namespace

bool await_end(pid_t child) {
  const std::future<void> end = std::async(std::launch::async, [child] {
    siginfo_t info;
    while (waitid(P_PID, child, &info, WEXITED | WNOWAIT) != 0 && errno == EINTR) continue;
  });
  bool has_killed = false;
  std::map<pid_t, int> seconds_alone;
  while (end.wait_for(std::chrono::seconds(1)) == std::future_status::timeout) {
    std::map<pid_t, int> still_alone;
    for (const pid_t mpirun : mpiruns_alone(child)) {
      still_alone[mpirun] = seconds_alone[mpirun] + 1;
      if (still_alone[mpirun] > stuck_seconds && kill(mpirun, SIGKILL) == 0) has_killed = true;
    }
    seconds_alone = std::move(still_alone);
  }
  return has_killed;
}

}  // namespace triax::testing
