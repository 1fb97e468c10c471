#include "base/control_groups.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <sstream>
#include <vector>

#include "base/arithmetic.h"

namespace triax {
namespace {

constexpr int64_t no_group_limit = std::numeric_limits<int64_t>::max();

struct GroupMount {
  Path group;  // the one that the folder shows, which in a container is not the top one
  Path folder;
};

bool lists_controller(const std::string& list, const std::string& controller) {
  return ("," + list + ",").find("," + controller + ",") != std::string::npos;
}

// mountinfo writes spaces and backslashes as a backslash and three octal digits.
Path unescape_mount_path(std::string text) {
  for (size_t at = 0; (at = text.find('\\', at)) != std::string::npos; ++at) {
    text.replace(at, 4, 1, static_cast<char>(std::stoi(text.substr(at + 1, 3), nullptr, 8)));
  }
  return text;
}

// Of version 1's hierarchy with that controller. An empty name stands for version 2's.
std::vector<GroupMount> find_group_mounts(const Path& root, const std::string& controller) {
  std::vector<GroupMount> mounts;
  if (controller.empty()) mounts.push_back({"/", "/sys/fs/cgroup"});
  std::ifstream file(root / "proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t type = line.find(controller.empty() ? " - cgroup2 " : " - cgroup ");
    if (type == std::string::npos) continue;
    const std::string options = line.substr(line.rfind(' ') + 1);
    if (!controller.empty() && !lists_controller(options, controller)) continue;
    std::string skipped;
    std::string group;
    std::string folder;
    std::istringstream(line) >> skipped >> skipped >> skipped >> group >> folder;
    mounts.push_back({unescape_mount_path(group), unescape_mount_path(folder)});
  }
  return mounts;
}

// The process's own, from a line "id:controllers:path".
std::optional<Path> find_own_group(const Path& root, const std::string& controller) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const size_t first = line.find(':') + 1;
    const size_t end = line.find(':', first);
    if (end != std::string::npos && lists_controller(line.substr(first, end - first), controller)) {
      return line.substr(end + 1);
    }
  }
  return std::nullopt;
}

// The folders of the process's group and of those above it. Each can set a limit.
std::vector<Path> group_folders(const Path& root, const std::string& controller) {
  const Path own = find_own_group(root, controller).value_or("/");
  std::vector<Path> folders;
  for (const GroupMount& mount : find_group_mounts(root, controller)) {
    const Path below = own.lexically_relative(mount.group);
    if (below.empty() || *below.begin() == "..") continue;
    folders.push_back(root / mount.folder.relative_path());
    for (const Path& part : below) {
      if (part == ".") continue;
      const Path child = folders.back() / part;
      // Version 1 can exempt a group's children from its memory limit.
      if (read_counter(folders.back() / "memory.use_hierarchy") == 0) folders.pop_back();
      folders.push_back(child);
    }
  }
  return folders;
}

}  // namespace

std::optional<int64_t> read_counter(const Path& path, const std::string& label) {
  std::ifstream file(path);
  for (std::string word; !label.empty() && file >> word && word != label;) {
  }
  int64_t value = 0;
  return file >> value ? std::optional(value) : std::nullopt;
}

int64_t control_group_cores(const Path& root) {
  int64_t cores = no_group_limit;
  const auto apply = [&](int64_t quota, int64_t period) {
    if (quota > 0 && period > 0) cores = std::min(cores, ceil_div(quota, period));
  };
  for (const Path& group : group_folders(root, "")) {
    int64_t quota = 0;
    int64_t period = 0;
    std::ifstream(group / "cpu.max") >> quota >> period;
    apply(quota, period);
  }
  for (const Path& group : group_folders(root, "cpu")) {
    apply(read_counter(group / "cpu.cfs_quota_us").value_or(0),
          read_counter(group / "cpu.cfs_period_us").value_or(0));
  }
  return cores;
}

int64_t control_group_free_memory(const Path& root) {
  int64_t bytes = no_group_limit;
  const auto apply = [&](std::optional<int64_t> limit, const Path& group, const char* anonymous,
                         const char* shared) {
    if (!limit) return;
    const int64_t held = read_counter(group / "memory.stat", anonymous).value_or(0) +
                         read_counter(group / "memory.stat", shared).value_or(0);
    bytes = std::min(bytes, std::max<int64_t>(*limit - held, 0));
  };
  for (const Path& group : group_folders(root, "")) {
    apply(read_counter(group / "memory.max"), group, "anon", "shmem");
  }
  for (const Path& group : group_folders(root, "memory")) {
    // The second covers the groups above a container's, which it cannot see.
    for (const auto limit : {read_counter(group / "memory.limit_in_bytes"),
                             read_counter(group / "memory.stat", "hierarchical_memory_limit")}) {
      apply(limit, group, "total_rss", "total_shmem");
    }
  }
  return bytes;
}

}  // namespace triax
