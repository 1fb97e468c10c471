#include "train/resume/ending.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "model/checkpoint/folder.h"
#include "train/log/run_log.h"

namespace triax::train {

void tidy_checkpoints(const RunConfig& config, int64_t newest_step) {
  const Path folder = model::checkpoints_folder(config.output);
  const auto heartbeat = [] {};
  model::remove_leftovers(folder, heartbeat);
  model::delete_old_checkpoints(folder, newest_step, {config.save.keep, config.save.keep_every},
                                heartbeat);
}

void log_missing_ending(const RunConfig& config, Progress progress, bool is_finished) {
  RunLog log(config.output, {}, config.file);  // drops any unfinished line
  const std::vector<LoggedEvent> events = read_events(config.output);
  const auto is_logged = [&](Event kind) {
    return std::ranges::any_of(events, [&](LoggedEvent event) {
      return event.kind == kind && event.step == progress.step;
    });
  };
  if (!is_logged(Event::saved)) {
    const Path folder = model::step_folder(model::checkpoints_folder(""), progress.step);
    log.add_event(Event::saved, progress.step, {{"checkpoint", folder.string()}});
  }
  if (is_logged(Event::finish)) return;
  if (is_finished) {
    log.add_event(Event::finish, progress.step, {{"tokens", progress.tokens}});
  } else if (!is_logged(Event::stop)) {
    log.add_event(Event::stop, progress.step, {{"reason", "train.stop_after"}});
  }
}

}  // namespace triax::train
