// The files of a run folder, apart from its checkpoints. Only rank 0 touches them.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/line_log.h"
#include "train/config/run_state.h"

namespace triax::train {

// Throws InputError if a run in `folder` would write over something that is not a run's.
void check_run_folder(const Path& folder);

// One start or rollback. The steps after state.progress follow from it, up to the next segment.
struct Segment {
  RunState state;
  std::string config;  // a run file, as if it lay in the folder
};

// Oldest first.
std::vector<Segment> read_history(const Path& folder);

// 0 if there is none.
int64_t last_logged_step(const Path& folder);

enum class Event {
  start,
  resume,
  damaged_checkpoint,
  rollback,
  skip,
  validation,
  evaluation,
  save,
  saved,
  stop,
  finish
};

// Nothing for a name that events.jsonl does not use.
std::optional<Event> event_named(std::string_view name);

struct LoggedEvent {
  Event kind;
  int64_t step;
};

// Oldest first. Damaged lines are left out.
std::vector<LoggedEvent> read_events(const Path& folder);

// A JSON object whose members keep their order. A number that is not finite is written as null.
using LogFields = nlohmann::ordered_json;

class RunLog {
 public:
  // `run_file` is the one that the user gave, which is never written to.
  RunLog(const Path& folder, std::string config, Path run_file);

  // Records the segment, brings config.toml up to date, and moves the metrics of later steps to
  // metrics-undone.jsonl.
  void begin_segment(const RunState& state);

  void add_metrics(int64_t step, const LogFields& fields);
  void add_event(Event event, int64_t step, const LogFields& fields);

  // So that no checkpoint is ever ahead of the logs.
  void sync();

 private:
  bool may_replace_config() const;
  void undo_metrics_after(int64_t step);

  Path folder_;
  std::string config_;
  Path run_file_;
  LineLog metrics_;
  LineLog events_;
  LineLog history_;
};

}  // namespace triax::train
