// triax report and triax compare: results as one HTML page, and side by side.
#include "app/report/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "app/report/comparison.h"
#include "app/report/html.h"
#include "base/display.h"
#include "base/error.h"
#include "base/progress.h"

namespace triax::app {
namespace {

struct ReportFlags {
  std::vector<std::string> folders;
  std::optional<Path> output;
  bool overwrite = false;
};

struct CompareFlags {
  std::vector<std::string> folders;
  bool json = false;
  bool csv = false;
};

std::vector<Path> expand_folders(const std::vector<std::string>& names) {
  std::vector<Path> folders;
  for (const std::string& name : names) {
    const std::vector<Path> matches = expand_glob(expand_home(name));
    if (matches.empty()) folders.push_back(expand_home(name));
    folders.insert(folders.end(), matches.begin(), matches.end());
  }
  return folders;
}

int run_compare(const CompareFlags& flags) {
  if (flags.json && flags.csv) throw InputError("--json and --csv are both set; keep one");
  const std::vector<Path> folders = expand_folders(flags.folders);
  if (folders.size() < 2) throw InputError("give two or more folders to compare");
  const Comparison comparison = compare_folders(folders);
  if (flags.json || flags.csv) {
    fmt::print("{}", flags.json ? comparison_json(comparison) : comparison_csv(comparison));
  } else {
    if (!comparison.settings.empty())
      fmt::print("{}\n", format_table(settings_table(comparison), 3));
    fmt::print("{}", format_table(scores_table(comparison), 3));
  }
  const auto is_compared = [](const Comparison::Row& row) { return row.difference.has_value(); };
  if (std::ranges::none_of(comparison.rows, is_compared)) {
    note(
        "nothing is ranked, since no two were measured on the same data; score them with the same "
        "triax eval command");
  }
  return 0;
}

int run_report(const ReportFlags& flags) {
  const std::vector<Path> folders = expand_folders(flags.folders);
  const std::string page = report_page(folders);

  Path output = flags.output.value_or(folders.size() == 1 ? folders[0] : Path());
  std::error_code ignored;
  if (!flags.output || is_directory(output, ignored)) output /= "report.html";
  const bool is_earlier_report =
      is_regular_file(output, ignored) && is_triax_page(MappedFile(output).bytes());
  write_outputs(*claim_outputs({output}, flags.overwrite || is_earlier_report), {output}, {page});
  fmt::print("{}\n", output.string());
  return 0;
}

}  // namespace

Command compare_command() {
  const auto flags = std::make_shared<CompareFlags>();
  return {
      .name = "compare",
      .summary = "Show how runs or evaluations differ, with confidence intervals",
      .example = "triax compare scores/small scores/large",
      .arguments = {{"DIR", &flags->folders,
                     "Run folders, or folders that eval wrote; the first is the baseline", true},
                    {"--json", &flags->json, "Print JSON, not tables"},
                    {"--csv", &flags->csv, "Print the scores as CSV"}},
      .run = [flags] { return run_compare(*flags); }};
}

Command report_command() {
  const auto flags = std::make_shared<ReportFlags>();
  return {.name = "report",
          .summary = "Show runs, plans, curations, evaluations and studies as one HTML page",
          .example = "triax report runs/small runs/large",
          .arguments =
              {{"DIR", &flags->folders, "Output folders; runs are overlaid", true},
               {"--output", &flags->output,
                "The page (default: report.html in DIR, or for several in the working folder)"},
               {"--overwrite", &flags->overwrite, "Replace a file that is not an earlier report"}},
          .run = [flags] { return run_report(*flags); }};
}

}  // namespace triax::app
