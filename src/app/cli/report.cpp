// triax report: results as one HTML page.
#include "app/report/report.h"

#include <fmt/core.h>

#include <memory>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "app/report/html.h"

namespace triax::app {
namespace {

struct ReportFlags {
  std::vector<std::string> folders;
  std::optional<Path> output;
  bool overwrite = false;
};

int run_report(const ReportFlags& flags) {
  std::vector<Path> folders;
  for (const std::string& name : flags.folders) {
    const std::vector<Path> matches = expand_glob(expand_home(name));
    if (matches.empty()) folders.push_back(expand_home(name));
    folders.insert(folders.end(), matches.begin(), matches.end());
  }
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
