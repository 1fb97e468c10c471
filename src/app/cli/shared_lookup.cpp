#include "app/cli/shared_lookup.h"

#include <algorithm>
#include <optional>
#include <sstream>

#include "app/cli/train_hooks.h"
#include "model/checkpoint/disk_job.h"

namespace triax::app {
namespace {

// A download may take any time, and has its own limit on silence.
constexpr double endless_lookup_seconds = 1e9;

// The folder's path and then those of its files, each ending in a zero byte.
std::string describe_lookup(const Path& folder) {
  std::string paths = folder.string() + '\0';
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (exists(entry.path(), ignored)) paths += entry.path().string() + '\0';
  }
  return paths;
}

bool sees_all_files(const std::string& description) {
  std::istringstream paths(description.substr(description.find('\0') + 1));
  std::error_code ignored;
  for (std::string path; std::getline(paths, path, '\0');) {
    if (!exists(Path(path), ignored)) return false;
  }
  return true;
}

}  // namespace

Path find_model_together(const runtime::Processes& processes, const std::string& name,
                         const Path& base, bool with_weights) {
  runtime::Group* world = processes.meet((with_weights ? "model " : "tokenizer ") + name);
  if (world == nullptr) return find_model_folder(name, base, with_weights);

  std::optional<Path> folder;
  for (std::string place = "job";; place = "node " + world->node()) {
    const std::vector<std::string> lacking = world->gather_bytes(folder ? "" : place);
    if (std::ranges::count(lacking, "") == world->size()) return *folder;
    const auto finder = std::ranges::find(lacking, place) - lacking.begin();
    const bool looks = finder == world->rank();
    const auto look = [=](const auto& /*heartbeat*/) {
      return looks ? describe_lookup(find_model_folder(name, base, with_weights)) : "";
    };
    const auto found = model::DiskJob(*world, endless_lookup_seconds, look).wait();
    if (folder || (!looks && !sees_all_files(found[finder]))) continue;
    folder = found[finder].substr(0, found[finder].find('\0'));
  }
}

}  // namespace triax::app
