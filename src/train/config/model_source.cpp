#include "train/config/model_source.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "model/checkpoint/folder.h"
#include "model/load/open_model.h"

namespace triax::train {
namespace {

// Newest first.
std::vector<Path> checkpoints_to_resume(const Path& output,
                                        const std::optional<Path>& resume_from) {
  std::vector<Path> folders;
  std::error_code ignored;
  if (const Path own = model::checkpoints_folder(output); is_directory(own, ignored)) {
    for (const int64_t step : model::list_steps(own))
      folders.push_back(model::step_folder(own, step));
  }
  std::ranges::reverse(folders);
  if (folders.empty() && resume_from) folders.push_back(model::find_checkpoint(*resume_from));
  return folders;
}

}  // namespace

std::optional<StoredSettings> settings_to_resume(const Path& output,
                                                 const std::optional<Path>& resume_from) {
  for (const Path& folder : checkpoints_to_resume(output, resume_from)) {
    try {
      return parse_state(model::Checkpoint::open(folder).state(), folder).settings;
    } catch (const model::DamagedCheckpoint&) {
      continue;  // find_resume_point reports it
    }
  }
  return std::nullopt;
}

std::optional<Path> source_name_of(const RunState& state, const Path& checkpoint) {
  if (!state.settings.contains(source_key)) return std::nullopt;
  return name_meant_in(checkpoint.parent_path().parent_path(), state.settings.at(source_key));
}

ModelSource open_source(const Config& from, const Path& output,
                        const std::optional<Path>& resume_from, const FindModel& find_model) {
  for (const Path& folder : checkpoints_to_resume(output, resume_from)) {
    try {
      const RunState state = parse_state(model::Checkpoint::open(folder).state(), folder);
      const std::optional<Path> name = source_name_of(state, folder);
      if (!name || !names_model(from, *name)) break;
      return {*name, model::open_model(folder)};
    } catch (const model::DamagedCheckpoint&) {
      continue;  // find_resume_point reports it
    }
  }
  const FoundModel found = locate_model(from, true, find_model);
  model::StoredModel model = model::open_model(found.folder);
  return {found.name.is_absolute() ? model.folder : found.name, std::move(model)};
}

}  // namespace triax::train
