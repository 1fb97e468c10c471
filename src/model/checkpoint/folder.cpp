#include "model/checkpoint/folder.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <utility>

#include "base/progress.h"
#include "runtime/comm/host.h"

namespace triax::model {
namespace {

constexpr std::string_view step_prefix = "step-";
constexpr std::string_view partial_ending = ".partial";
constexpr std::string_view deleting_ending = ".deleting";
// What the manifest is called once its files are gone.
constexpr std::string_view deleted_mark = ".deleted";

std::string step_name(int64_t step, std::string_view ending) {
  return fmt::format("{}{}{}", step_prefix, step, ending);
}

// N, if `name` is exactly step-N and then `ending`.
std::optional<int64_t> parse_step_name(const std::string& name, std::string_view ending) {
  if (!name.starts_with(step_prefix)) return std::nullopt;
  int64_t step = -1;
  std::from_chars(name.data() + step_prefix.size(), name.data() + name.size(), step);
  if (step < 0 || name != step_name(step, ending)) return std::nullopt;
  return step;
}

std::vector<int64_t> list_steps_ending(const Path& folder, std::string_view ending) {
  std::error_code error;
  const std::filesystem::directory_iterator entries(folder, error);
  if (error && error != std::errc::no_such_file_or_directory) {
    throw InputError("{}: cannot list: {}", folder.string(), error.message());
  }
  std::vector<int64_t> steps;
  for (const auto& entry : entries) {
    if (const auto step = parse_step_name(entry.path().filename(), ending)) steps.push_back(*step);
  }
  std::sort(steps.begin(), steps.end());
  return steps;
}

// File by file, since each may take a while. Links are removed, not followed.
void remove_folder(const Path& folder, const Heartbeat& heartbeat) {
  if (is_directory(symlink_status(folder))) {
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      remove_all(entry.path());
      heartbeat();
    }
  }
  remove_all(folder);
}

// Whether it holds only what the user put beside a checkpoint that was deleted since.
bool is_emptied(const Path& checkpoint) {
  std::error_code ignored;
  return exists(checkpoint / deleted_mark, ignored) && !exists(checkpoint / manifest_file_name);
}

// Can be interrupted and done again.
void finish_deletion(const Path& folder, int64_t step, const Heartbeat& heartbeat) {
  const Path doomed = folder / step_name(step, deleting_ending);
  if (!is_directory(symlink_status(doomed))) return remove_folder(doomed, heartbeat);
  if (exists(doomed / manifest_file_name)) {
    const Checkpoint checkpoint = Checkpoint::open(doomed);
    for (const SavedFile& file : checkpoint.manifest().files) {
      remove(doomed / file.name);
      heartbeat();
    }
    rename(doomed / manifest_file_name, doomed / deleted_mark);
  }
  // Without the mark, an earlier release was deleting it, in any order.
  if (!is_emptied(doomed) || std::distance(std::filesystem::directory_iterator(doomed), {}) == 1) {
    return remove_folder(doomed, heartbeat);
  }
  rename_folder(doomed, step_folder(folder, step));
}

// A link is deleted whatever it leads to.
bool lists_its_files(const Path& checkpoint) {
  try {
    if (!is_symlink(checkpoint)) Checkpoint::open(checkpoint);
    return true;
  } catch (const InputError& error) {
    note(fmt::format("{}; checkpoint.keep leaves it", error.what()));
    return false;
  }
}

Path unused_name(const Path& folder, int64_t step, std::string_view ending) {
  Path path = folder / step_name(step, ending);
  for (int count = 2; exists(symlink_status(path)); ++count) {
    path = folder / step_name(step, fmt::format("{}-{}", ending, count));
  }
  return path;
}

// Collective: the checkpoint if it is intact, and otherwise what is wrong with it.
std::pair<std::optional<Checkpoint>, std::string> examine(runtime::Group& world, const Path& folder,
                                                          int64_t step, double stall_seconds) {
  const auto opened = std::make_shared<std::optional<Checkpoint>>();
  const auto verify_part = [opened, step, path = step_folder(folder, step), rank = world.rank(),
                            ranks = world.size()](const Heartbeat& heartbeat) -> std::string {
    try {
      const Checkpoint& checkpoint = opened->emplace(Checkpoint::open(path));
      if (checkpoint.step() != step) {
        throw InputError("{}: holds step {}; rename it to match, or move it away", path.string(),
                         checkpoint.step());
      }
      checkpoint.verify(rank, ranks, heartbeat);
      return {};
    } catch (const DamagedCheckpoint& damage) {
      return damage.what();
    }
  };
  for (const std::string& cause : DiskJob(world, stall_seconds, verify_part).wait()) {
    if (!cause.empty()) return {std::nullopt, cause};
  }
  return {*opened, ""};
}

// Collective: as rank 0 sees them, so that all ranks agree.
std::vector<int64_t> list_steps_together(runtime::Group& world, const Path& folder) {
  const std::string bytes = runtime::on_first_rank(world, [&] {
    const std::vector<int64_t> steps = list_steps(folder);
    return std::string(reinterpret_cast<const char*>(steps.data()), steps.size() * sizeof(int64_t));
  });
  std::vector<int64_t> steps(bytes.size() / sizeof(int64_t));
  std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(steps.data()));
  return steps;
}

}  // namespace

Path checkpoints_folder(const Path& run) { return run / "checkpoints"; }

Path step_folder(const Path& folder, int64_t step) { return folder / step_name(step, ""); }

Path partial_folder(const Path& folder, int64_t step) {
  return folder / step_name(step, partial_ending);
}

void rename_folder(const Path& from, const Path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) {
    throw Error("{}: cannot rename to {}: {}", from.string(), to.filename().string(),
                std::strerror(errno));
  }
  sync_folder(to.parent_path());
}

std::vector<int64_t> list_steps(const Path& folder) {
  std::vector<int64_t> steps = list_steps_ending(folder, "");
  std::erase_if(steps, [&](int64_t step) { return is_emptied(step_folder(folder, step)); });
  return steps;
}

Path find_checkpoint(const Path& path) {
  std::error_code error;
  if (!is_directory(path, error)) {
    throw InputError("{}: {}; give a run's folder or one of its checkpoints", path.string(),
                     error ? error.message() : "is not a folder");
  }
  const bool is_run = is_directory(checkpoints_folder(path), error);
  if (!is_run && exists(path / manifest_file_name, error)) return path;
  const Path folder = is_run ? checkpoints_folder(path) : path;
  const std::vector<int64_t> steps = list_steps(folder);
  if (!steps.empty()) return step_folder(folder, steps.back());
  throw InputError(
      "{}: has no checkpoint (no {} and no step-N folder); give a run that has saved one",
      path.string(), manifest_file_name);
}

Resumption newest_intact(runtime::Group& world, const Path& folder, double stall_seconds) {
  Resumption resumption;
  std::string causes;
  for (auto steps = list_steps_together(world, folder); !steps.empty(); steps.pop_back()) {
    auto [checkpoint, cause] = examine(world, folder, steps.back(), stall_seconds);
    resumption.checkpoint = std::move(checkpoint);
    if (resumption.checkpoint) break;
    resumption.damaged.push_back({steps.back(), cause});
    causes += "\n  " + cause;
  }
  if (!resumption.checkpoint && !resumption.damaged.empty()) {
    throw InputError(
        "{}: no checkpoint is intact; restore one, or move the folder away to start again{}",
        folder.string(), causes);
  }
  for (SetAside& damaged : resumption.damaged) {
    damaged.moved_to = runtime::on_first_rank(world, [&] {
      const Path aside = unused_name(folder, damaged.step, ".damaged");
      rename_folder(step_folder(folder, damaged.step), aside);
      note(fmt::format("{}; it is kept as {}", damaged.cause, aside.string()));
      return aside.string();
    });
  }
  return resumption;
}

void delete_old_checkpoints(const Path& folder, int64_t newest, const Retention& retention,
                            const Heartbeat& heartbeat) {
  if (retention.keep <= 0) return;
  std::vector<int64_t> steps = list_steps(folder);
  std::erase_if(steps, [&](int64_t step) { return step > newest; });
  steps.resize(std::max<int64_t>(0, std::ssize(steps) - retention.keep));
  for (const int64_t step : steps) {
    if (retention.keep_every > 0 && step % retention.keep_every == 0) continue;
    if (!lists_its_files(step_folder(folder, step))) continue;
    // Renamed first, so that a crash leaves no half-deleted folder under a checkpoint's name.
    rename_folder(step_folder(folder, step), folder / step_name(step, deleting_ending));
    finish_deletion(folder, step, heartbeat);
  }
}

void vacate_step(const Path& folder, int64_t step) {
  const Path target = step_folder(folder, step);
  if (!exists(target)) return;
  if (!is_emptied(target)) {
    throw Error("{}: exists already, and a checkpoint is never overwritten", target.string());
  }
  const Path aside = unused_name(folder, step, ".kept");
  rename_folder(target, aside);
  note(fmt::format("step {} is saved anew, so your files in its folder are now in {}", step,
                   aside.string()));
}

void remove_leftovers(const Path& folder, const Heartbeat& heartbeat) {
  for (const std::string_view ending : {partial_ending, deleting_ending}) {
    for (const int64_t step : list_steps_ending(folder, ending)) {
      const Path leftover = folder / step_name(step, ending);
      try {
        if (ending == deleting_ending) {
          finish_deletion(folder, step, heartbeat);
        } else {
          remove_folder(leftover, heartbeat);
        }
      } catch (const std::exception& error) {
        note(fmt::format("{}: cannot remove: {}", leftover.string(), error.what()));
      }
    }
  }
}

}  // namespace triax::model
