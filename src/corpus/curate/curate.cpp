#include "corpus/curate/curate.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/machine.h"
#include "base/progress.h"
#include "corpus/curate/filter.h"
#include "corpus/curate/passes.h"
#include "corpus/curate/stats.h"
#include "corpus/curate/workspace.h"
#include "corpus/records/listed_files.h"

namespace triax::corpus::curate {
namespace {

constexpr int64_t mebibyte = int64_t{1} << 20;
constexpr int64_t default_memory = 4096 * mebibyte;
constexpr int64_t program_memory = 48 * mebibyte;     // with its libraries and their tables
constexpr int64_t memory_per_file = 512;              // in the list of inputs
constexpr int64_t stream_memory = 8 * mebibyte;       // the buffers of a stream's files
constexpr int64_t least_batch_memory = 8 * mebibyte;  // of a thread

// What each rank makes for itself before any work starts, so that bad input shows at once.
struct Preparation {
  Inputs inputs;
  std::optional<TaskIndex> index;
  std::optional<QualityModel> model;
  std::string description;
  int64_t filter_memory = 0;
  int threads = 1;
  int64_t batch_memory = 0;
};

void divide_memory(const Recipe& recipe, int threads, Preparation& prepared) {
  int64_t fixed = program_memory + prepared.filter_memory;
  if (prepared.index) fixed += prepared.index->memory();
  for (const InputGroup& group : prepared.inputs.groups) {
    fixed += std::ssize(group.files) * memory_per_file;
  }
  if (prepared.model) fixed += static_cast<int64_t>(file_size(*recipe.classifier->model)) * 5 / 4;
  if (recipe.trains_classifier()) fixed += training_memory({});

  constexpr int64_t per_thread = stream_memory + least_batch_memory;
  const int64_t least = round_up(std::max(fixed + per_thread, peak_resident_memory()), mebibyte);
  const int64_t limit =
      recipe.memory.value_or(std::max(least, std::min(default_memory, available_memory() / 2)));
  if (limit < least) {
    throw InputError(
        R"({}: memory is {}, too little for this recipe; set memory = "{} MiB" or more)",
        recipe.file.string(), format_bytes(limit), round_up(least / mebibyte + 1, 16));
  }
  prepared.threads = static_cast<int>(std::min<int64_t>(threads, (limit - fixed) / per_thread));
  prepared.batch_memory = limit - fixed - prepared.threads * stream_memory;
  if (prepared.threads == threads) return;
  prepared.inputs.notes.push_back(
      fmt::format("the memory limit allows {} of {} threads", prepared.threads, threads));
}

std::string describe_curation(int format, const Recipe& recipe, const Inputs& inputs,
                              const std::optional<TaskIndex>& index) {
  return fmt::format("format = {}\n{}{}{}", format, describe_settings(recipe), inputs.description,
                     index ? "decontaminate.tasks = " + index->hash() + "\n" : "");
}

// It had no choice of components, and other rules for words, on which the tasks' hash depends.
std::string describe_in_format_1(Recipe recipe, const Inputs& inputs) {
  if (recipe.dedup) recipe.dedup->whole_components = false;
  std::optional<TaskIndex> index;
  if (recipe.decontaminate) index.emplace(*recipe.decontaminate, Words::Rules::format_1);
  return describe_curation(1, recipe, inputs, index);
}

Preparation prepare(const Recipe& recipe, int threads) {
  Preparation prepared{.inputs = find_inputs(recipe)};
  if (recipe.decontaminate) {
    prepared.index.emplace(*recipe.decontaminate);
    for (const std::string& line : prepared.index->notes()) prepared.inputs.notes.push_back(line);
  }
  prepared.description = describe_curation(3, recipe, prepared.inputs, prepared.index);
  if (recipe.classifier && recipe.classifier->model) {
    const std::string& label = recipe.classifier->label;
    prepared.model.emplace(*recipe.classifier->model,
                           label.empty() ? std::nullopt : std::optional(label));
  }
  for (const auto& filter : recipe.filters) prepared.filter_memory += filter->load();
  divide_memory(recipe, threads, prepared);
  return prepared;
}

// False if nothing is left to do.
bool start(WorkerPool& pool, Workspace& workspace, const Recipe& recipe,
           const Preparation& prepared, bool overwrite) {
  const std::string description = pool.run_once("", [&] { return prepared.description; });
  pool.run_on_all([&] {
    if (description == prepared.description) return;
    throw InputError("the ranks see different recipes or inputs; put them on a shared file system");
  });
  const auto claim = [&] {
    const Workspace::State state = workspace.claim(
        {description, [&] { return describe_in_format_1(recipe, prepared.inputs); }}, overwrite);
    const std::string folder = workspace.output;
    if (state == Workspace::State::finished) curated_parts(folder);  // throws if one is missing
    if (state == Workspace::State::finished) note(folder + ": the curation is finished");
    if (state == Workspace::State::resumed) note(folder + ": resuming from its finished parts");
    if (state == Workspace::State::restarted) {
      note(folder + ": an earlier version of triax began this curation, so its work is done again");
    }
    if (state == Workspace::State::finished) return "finished";
    for (const std::string& line : prepared.inputs.notes) note(line);
    return "";
  };
  return pool.run_once("preparing the output", claim).empty();
}

void join_logs(const Parts& parts, const Path& folder, std::string_view ending, const Path& log) {
  FileWriter joined(log);
  std::string block;
  for (const Part& part : parts.list) {
    const Path path = part_file(folder / part.name, ending);
    if (!is_there(path)) continue;
    const WorkFile file(path);
    for (int64_t offset = 0; offset < file.size(); offset += std::ssize(block)) {
      block.resize(std::min(mebibyte, file.size() - offset));
      file.read(offset, std::ssize(block), block.data());
      joined.write(block);
    }
  }
  joined.commit();
}

bool has_documents(const Path& output) { return !expand_glob(output / "*" / "part-*").empty(); }

void write_reports(const Job& job, const Parts& parts, Totals totals, const Options& options) {
  const Workspace& workspace = job.workspace;
  join_logs(parts, workspace.read, ".log", workspace.done / damage_log);
  if (job.recipe.dedup) {
    join_logs(parts, workspace.written, duplicates_log, workspace.done / duplicates_log);
  }
  if (job.recipe.decontaminate) {
    join_logs(parts, workspace.written, cuts_log, workspace.done / cuts_log);
  }
  totals.folder = workspace.done;
  totals.sources.resize(job.recipe.own_sources());
  for (const Part& part : parts.list) {
    if (job.recipe.sources[part.source].is_earlier_corpus) continue;
    totals.sources[part.source].add(
        load_summary(part_file(workspace.written / part.name, ".json")));
  }
  const auto is_empty = [](const Summary& source) { return source.documents == 0; };
  if (std::ranges::all_of(totals.sources, is_empty) && has_documents(workspace.output)) {
    throw InputError(
        "{}: the new curation keeps no document, so the corpus there is not replaced; choose "
        "another `output` to see what was dropped",
        workspace.output.string());
  }
  if (job.recipe.trains_classifier()) totals.classifier = load_classifier_report(workspace);
  const std::string stats = stats_json(job.recipe, std::move(totals));
  write_file(workspace.done / report_file, options.make_report(stats));
  write_file(workspace.done / curation_stats, stats);
  workspace.publish();
}

}  // namespace

void curate_corpus(runtime::Group& world, const Recipe& recipe, const Options& options) {
  std::optional<Preparation> prepared;
  runtime::together(world, [&] { prepared.emplace(prepare(recipe, options.threads)); });
  WorkerPool pool(world, prepared->threads, prepared->batch_memory);
  Workspace workspace(recipe.output);
  if (!start(pool, workspace, recipe, *prepared, options.overwrite)) return;

  const Job job{recipe, workspace, pool};
  Parts parts = read_inputs(job, prepared->inputs, prepared->model ? &*prepared->model : nullptr);
  if (recipe.trains_classifier()) parts = train_and_score(job, parts);
  if (recipe.dedup) find_duplicates(job, parts);
  const TaskIndex* index = prepared->index ? &*prepared->index : nullptr;
  std::vector<bool> common;
  if (index != nullptr) common = find_common_ngrams(job, parts, *index);
  write_corpus(job, parts, index, common);
  pool.run_once("finishing", [&] {
    const Totals totals{.task_ngrams = std::ssize(common),
                        .common_ngrams = std::count(common.begin(), common.end(), true)};
    write_reports(job, parts, totals, options);
    return "";
  });
}

}  // namespace triax::corpus::curate
