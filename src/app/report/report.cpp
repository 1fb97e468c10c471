#include "app/report/report.h"

#include "app/report/comparison.h"
#include "app/report/sections.h"
#include "base/error.h"

namespace triax::app {
namespace {

struct ResultKind {
  const char* file;
  const char* title;
  void (*add)(const report::Json&, HtmlPage&);
};

constexpr ResultKind result_kinds[] = {{"stats.json", "Curation", report::add_curation},
                                       {"plan.json", "Plan", report::add_plan},
                                       {"results.json", "Evaluation", report::add_evaluation},
                                       {"bias.json", "Bias study", report::add_bias_study},
                                       {"hans.json", "HANS study", report::add_hans_study}};

bool is_run_folder(const Path& folder) { return is_regular_file(folder / "metrics.jsonl"); }

void require_results(const Path& folder) {
  std::error_code ignored;
  if (!is_directory(folder, ignored)) throw InputError("{}: is not a folder", folder.string());
  const auto is_there = [&](const ResultKind& kind) { return exists(folder / kind.file); };
  if (is_run_folder(folder) || std::ranges::any_of(result_kinds, is_there)) return;
  throw InputError(
      "{}: has nothing to report; give the output folder of curate, plan, train, eval or study",
      folder.string());
}

void add_comparison(std::vector<Path> folders, HtmlPage& page) {
  std::erase_if(folders, [](const Path& folder) {
    return !is_run_folder(folder) && !exists(folder / "results.json");
  });
  if (folders.size() < 2) return;
  const Comparison comparison = compare_folders(folders);
  page.heading(2, "Comparison");
  if (!comparison.rows.empty()) page.table(scores_table(comparison));
  if (!comparison.settings.empty())
    page.folded_table("The settings that differ", settings_table(comparison));
}

}  // namespace

void report::with_json_file(const Path& file, const std::function<void(const Json&)>& use) {
  try {
    use(Json::parse(read_text_file(file)));
  } catch (const Json::exception& error) {
    throw InputError("{}: is not as triax wrote it: {}", file.string(), error.what());
  }
}

std::string report_page(const std::vector<Path>& folders) {
  std::ranges::for_each(folders, require_results);
  HtmlPage page("triax report");
  std::vector<Path> runs;
  std::ranges::copy_if(folders, std::back_inserter(runs), is_run_folder);
  if (!runs.empty()) report::add_runs(runs, page);
  add_comparison(folders, page);
  for (const Path& folder : folders) {
    for (const ResultKind& kind : result_kinds) {
      if (!exists(folder / kind.file)) continue;
      page.heading(2, fmt::format("{}: {}", kind.title, folder.string()));
      report::with_json_file(folder / kind.file,
                             [&](const report::Json& json) { kind.add(json, page); });
    }
  }
  return page.finish();
}

std::string curation_page(const std::string& stats_json) {
  HtmlPage page("Curation");
  report::add_curation(report::Json::parse(stats_json), page);
  return page.finish();
}

}  // namespace triax::app
