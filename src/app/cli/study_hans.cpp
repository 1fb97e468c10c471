// triax study hans: accuracy on HANS by subcase, under several kinds of shots.
#include <algorithm>
#include <cmath>
#include <memory>

#include "app/cli/model_launch.h"
#include "app/cli/study_shared.h"
#include "base/error.h"
#include "eval/study/report.h"

namespace triax::app {
namespace {

struct HansFlags {
  ModelFlags model;
  StudyFlags study;
  eval::HansOptions options;
  std::string data;
  std::optional<std::string> shots_from;
  std::vector<std::string> shots, subcase, balance;
};

eval::SubcaseRule subcase_rule(const std::string& name) {
  const auto index =
      std::ranges::find(eval::subcase_rule_names, name) - eval::subcase_rule_names.begin();
  if (index < std::ssize(eval::subcase_rule_names)) return static_cast<eval::SubcaseRule>(index);
  throw InputError("--subcase takes any, same or other, not \"{}\"", name);
}

eval::HansOptions hans_options(const HansFlags& flags) {
  eval::HansOptions options = flags.options;
  options.data = expand_home(flags.data);
  if (flags.shots_from) options.shots_from = expand_home(*flags.shots_from);
  if (!flags.shots.empty()) options.shots.clear();
  for (const std::string& item : comma_separated(flags.shots)) {
    options.shots.push_back(flag_number<int64_t>("--shots", item));
  }
  if (!flags.subcase.empty()) options.subcase.clear();
  for (const std::string& item : comma_separated(flags.subcase)) {
    options.subcase.push_back(subcase_rule(item));
  }
  for (const std::string& item : comma_separated(flags.balance)) {
    options.balance.push_back(flag_number<double>("--balance", item));
  }
  options.seed = flags.model.seed;
  return options;
}

int run_study_hans(const HansFlags& flags) {
  const std::vector<std::string> names = {"hans.json"};
  std::optional<eval::HansStudy> study;
  std::optional<model::StoredModel> stored;
  const auto read_inputs = [&] {
    check_study_output(flags.study, names);
    study.emplace(hans_options(flags));
  };
  const auto run_rank = [&](model::LanguageModel& model, runtime::Group& world) {
    if (world.rank() == 0 && std::abs(study->entailment_share() - 0.5) > 0.05) {
      note(fmt::format("Re-centring assumes that half of the examples are entailments; {:.0f}% are",
                       100 * study->entailment_share()));
    }
    run_study(flags.study, names, world, [&](const eval::ShowStage& show) {
      const std::vector<eval::HansResult> results = study->run(model, *stored, show);
      return StudyReport{eval::hans_tables(results),
                         {eval::hans_json({flags.model.model, stored->step}, *study, results)}};
    });
  };
  return run_model_command(flags.model,
                           {.read_inputs = read_inputs,
                            .prepare = [&](const model::StoredModel& model) { stored = model; },
                            .run_rank = run_rank});
}

}  // namespace

Command study_hans_command() {
  const auto flags = std::make_shared<HansFlags>();
  eval::HansOptions& options = flags->options;
  std::vector<Argument> arguments = {
      {"--data", &flags->data, "HANS's evaluation set: a file or its folder", true},
      {"--shots-from", &flags->shots_from,
       "Its training set (default: the one in --data, or else its examples)"},
      {"--shots", &flags->shots, "Numbers of shots to compare (default: 0,1,32)"},
      {"--balance", &flags->balance, "Shares of entailments among the shots (default: 0.5)"},
      {"--subcase", &flags->subcase, "The shots' subcase: any (the default), same or other"},
      {"--draws", &options.draws, "Sets of shots to ask each example with (default: 4)"},
      {"--limit", &options.limit, "Examples to take, evenly from all subcases"},
      {"--task", &options.task, "A task file with another prompt"}};
  return {.name = "study hans",
          .summary = "Probe a model's syntax with HANS",
          .example = "triax study hans runs/small --data hans --shots 0,4,16 --limit 600",
          .arguments = with_model_arguments(
              flags->model, with_study_arguments(flags->study, std::move(arguments))),
          .run = [flags] { return run_study_hans(*flags); }};
}

}  // namespace triax::app
