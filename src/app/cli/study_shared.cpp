#include "app/cli/study_shared.h"

#include <fmt/core.h>

#include <deque>

#include "app/cli/output.h"
#include "eval/study/word_files.h"
#include "runtime/comm/host.h"

namespace triax::app {
namespace {

std::vector<Path> study_outputs(const StudyFlags& flags, const std::vector<std::string>& names) {
  std::vector<Path> outputs;
  outputs.reserve(names.size());
  for (const std::string& name : names) outputs.push_back(expand_home(*flags.output) / name);
  return outputs;
}

void write_study_files(const StudyFlags& flags, const std::vector<std::string>& names,
                       const std::vector<std::string>& contents) {
  const std::vector<Path> outputs = study_outputs(flags, names);
  std::deque<AtomicFile> files;
  for (size_t i = 0; i < outputs.size(); ++i) files.emplace_back(outputs[i]).write(contents[i]);
  commit_outputs(files, outputs, flags.overwrite);
}

}  // namespace

std::vector<Argument> with_study_arguments(StudyFlags& flags, std::vector<Argument> arguments) {
  arguments.insert(arguments.end(),
                   {{"--output", &flags.output, "A folder for the results"},
                    {"--overwrite", &flags.overwrite, "Replace this study's results in it"},
                    {"--json", &flags.json, "Print JSON instead of tables"}});
  return arguments;
}

std::vector<std::string> comma_separated(const std::vector<std::string>& values) {
  std::vector<std::string> items;
  for (const std::string& value : values) {
    for (std::string_view item : eval::split_at(value, ',')) {
      while (item.starts_with(' ')) item.remove_prefix(1);
      items.emplace_back(item);
    }
  }
  return items;
}

void check_study_output(const StudyFlags& flags, const std::vector<std::string>& names) {
  if (flags.output) check_outputs(study_outputs(flags, names), flags.overwrite);
}

void run_study(const StudyFlags& flags, const std::vector<std::string>& names,
               runtime::Group& world,
               const std::function<StudyReport(const eval::ShowStage&)>& work) {
  const bool first = world.rank() == 0;
  std::optional<OutputFolder> folder;
  runtime::together(world, [&] {
    if (first && flags.output) folder.emplace(expand_home(*flags.output));
  });
  StudyReport report;
  {
    eval::StageProgress progress;  // its line is gone before the results come
    report = work([&](const std::string& stage, double share) {
      if (first) progress.show(stage, share);
    });
  }
  runtime::together(world, [&] {
    if (!first) return;
    // The files first, since a reader such as `head` may end the program. A full disk still leaves
    // the printed result.
    const auto print = [&] { fmt::print("{}", flags.json ? report.files[0] : report.tables); };
    try {
      if (flags.output) write_study_files(flags, names, report.files);
    } catch (const Error&) {
      print();
      throw;
    }
    print();
  });
}

}  // namespace triax::app
