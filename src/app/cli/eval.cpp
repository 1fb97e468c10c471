// triax eval: scores a model on benchmark tasks, or finds its perplexity on a text.
#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <optional>

#include "app/cli/command.h"
#include "app/cli/model_launch.h"
#include "app/cli/output.h"
#include "base/error.h"
#include "base/format.h"
#include "base/progress.h"
#include "corpus/tasks/task.h"
#include "eval/scoring/job.h"
#include "eval/scoring/scored_model.h"

namespace triax::app {
namespace {

struct EvalFlags {
  ModelFlags model;
  eval::EvalEntry entry;  // but for its data
  std::vector<std::string> data;
  std::optional<Path> suite;
  std::vector<std::string> overrides;
  std::optional<Path> output;
  bool chat = false;
  bool overwrite = false;
  bool json = false;
};

// What all ranks of a process share.
struct EvalWork {
  std::vector<eval::EvalEntry> entries;
  eval::EvalJobs jobs;
  eval::ScoredModel model;
};

void check_eval_counts(const eval::EvalEntry& entry) {
  if (entry.shots.value_or(0) < 0) throw InputError("--shots must be 0 or more");
  if (entry.limit.value_or(1) < 1) throw InputError("--limit must be at least 1");
  if (entry.max_length.value_or(1) < 1) throw InputError("--max-length must be at least 1");
  if (entry.max_tokens.value_or(1) < 1) throw InputError("--max-tokens must be at least 1");
}

std::vector<eval::EvalEntry> entries_of_suite(const EvalFlags& flags) {
  const eval::EvalEntry shared{.limit = flags.entry.limit,
                               .max_length = flags.entry.max_length,
                               .max_tokens = flags.entry.max_tokens};
  if (flags.entry != shared || !flags.data.empty()) {
    throw InputError(
        "--suite gives the tasks with their data and shots, so it cannot go with --task, --data, "
        "--shots, --shots-from, --text-field or --separator; change an entry with, for example, "
        "--set tasks.0.shots=5");
  }
  std::vector<eval::EvalEntry> entries = eval::read_suite(*flags.suite, flags.overrides);
  for (eval::EvalEntry& entry : entries) {
    if (flags.chat && entry.task != corpus::perplexity_task) entry.chat = true;
    if (shared.limit) entry.limit = shared.limit;
    if (shared.max_length) entry.max_length = shared.max_length;
    if (shared.max_tokens && entry.task == corpus::perplexity_task)
      entry.max_tokens = shared.max_tokens;
  }
  return entries;
}

eval::EvalEntry entry_of_flags(const EvalFlags& flags) {
  eval::EvalEntry entry = flags.entry;
  if (entry.task.empty()) {
    throw InputError("give --task and --data, or --suite; the built-in tasks are {}",
                     format_list(corpus::built_in_task_names(), "and"));
  }
  for (const std::string& path : flags.data) entry.data.push_back(expand_home(path));
  if (flags.chat) entry.chat = true;
  if (const std::optional<std::string_view> key = eval::unused_key(entry)) {
    std::string flag(*key);
    std::ranges::replace(flag, '_', '-');
    throw InputError("--{} has no meaning for the task {}; remove it", flag, entry.task);
  }
  if (entry.task == corpus::perplexity_task && !flags.overrides.empty()) {
    throw InputError("--set changes a suite or a task file, and perplexity has none; remove it");
  }
  return entry;
}

Path results_file(const EvalFlags& flags) { return *flags.output / "results.json"; }

Path examples_file(const EvalFlags& flags, const eval::EvalJob& job) {
  return *flags.output / (eval::job_label(job) + ".examples.jsonl");
}

std::vector<Path> eval_outputs(const EvalFlags& flags, const eval::EvalJobs& jobs) {
  if (!flags.output) return {};
  std::vector<Path> files = {results_file(flags)};
  for (const auto& job : jobs) files.push_back(examples_file(flags, *job));
  return files;
}

void read_eval_inputs(const EvalFlags& flags, EvalWork& work) {
  check_eval_counts(flags.entry);
  work.entries = flags.suite ? entries_of_suite(flags) : std::vector{entry_of_flags(flags)};
  work.jobs =
      eval::open_jobs(work.entries, flags.suite ? std::vector<std::string>() : flags.overrides);
  if (flags.entry.shots_from && work.jobs[0]->blank_result().shots == 0)
    note("--shots-from is not used with 0 shots");
  check_outputs(eval_outputs(flags, work.jobs), flags.overwrite);
}

eval::EvalResult run_job_in_view(const eval::EvalJob& job, model::LanguageModel& model,
                                 AtomicFile* examples) {
  const std::string label = eval::job_label(job);
  const Stopwatch elapsed;
  LiveLine line;
  const model::ShowProgress show = [&](double done) {
    line.show(label + " " + format_progress(done, elapsed.seconds()));
  };
  const eval::TakeExample write = [&](const eval::ScoredExample& example) {
    if (examples != nullptr) examples->write(eval::example_json(example) + "\n");
  };
  eval::EvalResult result = eval::run_job(job, model, show, write);
  note(fmt::format("{}, in {}", eval::results_summary({&result, 1}),
                   format_duration(elapsed.seconds())));
  if (result.truncated > 0) {
    note(fmt::format("{}: {} of {} prompts were too long, and lost their start", label,
                     format_count(result.truncated), format_count(result.examples)));
  }
  return result;
}

void evaluate_and_report(const EvalFlags& flags, const EvalWork& work,
                         model::LanguageModel& model) {
  const auto publication = claim_outputs(eval_outputs(flags, work.jobs), flags.overwrite);
  std::vector<eval::EvalResult> results;
  results.reserve(work.jobs.size());
  for (const auto& job : work.jobs) {
    AtomicFile* examples = publication ? &publication->open(examples_file(flags, *job)) : nullptr;
    results.push_back(run_job_in_view(*job, model, examples));
  }
  if (const auto mean = eval::centred_mean(work.entries, results)) results.push_back(*mean);
  if (!flags.json) fmt::print("{}", eval::results_table(results));
  if (!flags.json && !flags.output) return;
  const std::string report =
      eval::report_json(eval::complete_description(work.model, model), flags.model.seed, results);
  if (flags.json) fmt::print("{}", report);
  if (!publication) return;
  publication->open(results_file(flags)).write(report);
  publication->commit();
}

int run_eval(const EvalFlags& flags) {
  EvalWork work;
  const auto prepare = [&](const model::StoredModel& model) {
    work.model = eval::describe_model(flags.model.model, model);
    const eval::EvalSetting setting{model.tokenizer, model.special, model.config.max_positions,
                                    static_cast<uint64_t>(flags.model.seed),
                                    [&] { return model::own_chat_template(model); }};
    for (const auto& job : work.jobs) job->prepare(setting);
  };
  const auto run_rank = [&](model::LanguageModel& model, runtime::Group& world) {
    if (world.rank() == 0) return evaluate_and_report(flags, work, model);
    for (const auto& job : work.jobs) eval::run_job(*job, model, {}, {});
  };
  return run_model_command(flags.model, {.read_inputs = [&] { read_eval_inputs(flags, work); },
                                         .prepare = prepare,
                                         .run_rank = run_rank});
}

}  // namespace

Command eval_command() {
  const auto flags = std::make_shared<EvalFlags>();
  eval::EvalEntry& entry = flags->entry;
  return {
      .name = "eval",
      .summary = "Score a model on benchmark tasks, or find its perplexity on a text",
      .example = "triax eval openai-community/gpt2 --task piqa --data piqa/ --shots 5",
      .arguments = with_model_arguments(
          flags->model,
          {{"--task", &entry.task,
            "A task file, or " + format_list(corpus::built_in_task_names(), "or")},
           {"--data", &flags->data,
            "A file, a folder or hf:owner/name; may be repeated (default: the task's set on the "
            "Hub)"},
           {"--shots", &entry.shots,
            "Solved examples before each question (default: the task's, mostly 0)"},
           {"--shots-from", &entry.shots_from,
            "Their file or folder (default: the training split in --data, or else its examples)"},
           {"--suite", &flags->suite,
            "paper, base or a TOML file that lists tasks, in the place of --task"},
           {"--chat", &flags->chat, "Put the prompts through the model's chat template"},
           {"--set", &flags->overrides, "KEY=VALUE, to override a key of the suite or task file"},
           {"--limit", &entry.limit, "Score only the first N examples or documents"},
           {"--max-length", &entry.max_length,
            "The most tokens that the model is given at once (default: its positions)"},
           {"--max-tokens", &entry.max_tokens, "For perplexity: stop after N tokens"},
           {"--text-field", &entry.text_field, "For perplexity: the JSON field (default: text)"},
           {"--separator", &entry.separator, "For perplexity: the line between plain documents"},
           {"--output", &flags->output, "A folder for results.json and each example's scores"},
           {"--overwrite", &flags->overwrite, "Replace existing output"},
           {"--json", &flags->json, "Print JSON, not a table"}}),
      .run = [flags] { return run_eval(*flags); }};
}

}  // namespace triax::app
