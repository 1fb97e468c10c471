#include "cli/train_evaluation.h"

#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "eval/evaluation.h"
#include "infer/scorer.h"
#include "tasks/task.h"

namespace triax {
namespace {

class TaskEvaluation final : public EvaluationHook {
 public:
  TaskEvaluation(std::span<const EvalEntry> entries, const EvalSetting& setting)
      : evaluation_(entries, setting), scorer_(evaluation_.requests(), default_pack_tokens) {}

  void rehearse(const ForwardPass& pass) const override { scorer_.rehearse(pass); }

  EvaluationReport run(const ForwardPass& pass, const ShowProgress& show) const override {
    try {
      const std::vector<EvalResult> results = evaluation_.results(scorer_.run(pass, show));
      return {results_json(results), results_summary(results), results_by_name(results)};
    } catch (const Error& error) {
      // Whether a run that is not finite goes on is for its steps to decide.
      if (std::string_view(error.what()) != diverged_message) throw;
      return {"[]", "no results, since the model's scores are not finite"};
    }
  }

 private:
  Evaluation evaluation_;
  Scorer scorer_;
};

// For the run folder's config.toml.
std::string entries_seen_from(const Path& folder, std::vector<EvalEntry> entries) {
  for (EvalEntry& entry : entries) {
    if (names_task_file(entry.task)) entry.task = name_seen_from(folder, entry.task);
    for (Path& path : entry.data) path = name_seen_from(folder, path);
    if (entry.shots_from) entry.shots_from = name_seen_from(folder, *entry.shots_from);
  }
  return eval_entries_toml(entries);
}

}  // namespace

void add_evaluation(const Config& table, Job& job) {
  RunConfig& config = job.config;
  if (!config.evaluation) return;
  const std::optional<Path>& suite = config.evaluation->suite;
  const std::vector<EvalEntry> entries =
      suite ? read_suite(*suite) : read_eval_entries(table["tasks"]);
  if (!suite) config.evaluation->tasks = entries_seen_from(config.output, entries);
  // The shots' seed is not the run's, so that all runs and `triax eval` meet the same prompts.
  const EvalSetting setting{job.tokenizer, job.special_tokens(), config.model.max_positions};
  job.evaluation = std::make_shared<TaskEvaluation>(entries, setting);
}

}  // namespace triax
