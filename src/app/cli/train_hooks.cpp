#include "app/cli/train_hooks.h"

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "corpus/tasks/task.h"
#include "eval/scoring/job.h"
#include "model/infer/scorer.h"

namespace triax::app {
namespace {

class TaskEvaluation final : public train::EvaluationHook {
 public:
  TaskEvaluation(std::span<const eval::EvalEntry> entries, const eval::EvalSetting& setting,
                 const model::ModelConfig& model)
      : evaluation_(entries, setting),
        scorer_(evaluation_.requests(), model::default_pack_tokens, model) {}

  void dry_run(const model::ForwardPass& pass) const override { scorer_.dry_run(pass); }

  train::EvaluationReport run(const model::ForwardPass& pass,
                              const model::ShowProgress& show) const override {
    try {
      const std::vector<eval::EvalResult> results = evaluation_.results(scorer_.run(pass, show));
      return {eval::results_json(results), eval::results_summary(results),
              eval::results_by_name(results)};
    } catch (const Error& error) {
      // Whether a run that is not finite goes on is for its steps to decide.
      if (std::string_view(error.what()) != model::diverged_message) throw;
      return {"[]", "no results, since the model's scores are not finite"};
    }
  }

 private:
  eval::Evaluation evaluation_;
  model::Scorer scorer_;
};

// For the run folder's config.toml.
std::string entries_seen_from(const Path& folder, std::vector<eval::EvalEntry> entries) {
  for (eval::EvalEntry& entry : entries) {
    if (corpus::names_task_file(entry.task)) entry.task = train::name_seen_from(folder, entry.task);
    for (Path& path : entry.data) path = train::name_seen_from(folder, path);
    if (entry.shots_from) entry.shots_from = train::name_seen_from(folder, *entry.shots_from);
  }
  return eval::eval_entries_toml(entries);
}

}  // namespace

void add_evaluation(const Config& table, train::Job& job) {
  train::RunConfig& config = job.config;
  if (!config.evaluation) return;
  const std::optional<Path>& suite = config.evaluation->suite;
  const std::vector<eval::EvalEntry> entries =
      suite ? eval::read_suite(*suite) : eval::read_eval_entries(table["tasks"]);
  if (!suite) config.evaluation->tasks.text = entries_seen_from(config.output, entries);
  // The shots' seed is not the run's, so that all runs and `triax eval` meet the same prompts.
  const eval::EvalSetting setting{job.tokenizer, job.special_tokens(), config.model.max_positions};
  job.evaluation = std::make_shared<TaskEvaluation>(entries, setting, config.model);
}

}  // namespace triax::app
