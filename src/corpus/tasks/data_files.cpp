// Finds the files of a data set: one split's among those of a folder, and the labels beside a file.
#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/format.h"
#include "base/progress.h"
#include "base/text_tools.h"
#include "corpus/records/formats.h"
#include "corpus/records/hub_data.h"
#include "corpus/records/input_files.h"
#include "corpus/tasks/examples.h"

namespace triax::corpus {
namespace {

using NameWords = std::vector<std::string>;

bool has_columnar_name(const Path& file) { return format_by_name(file) == &columnar_format; }

bool is_label_file(const Path& file) {
  const Path name = plain_name(file);
  return (name.extension() == ".lst" || name.extension() == ".txt") &&
         has_any_of(name, {"labels", "label", "gold"});
}

bool is_data_file(const Path& file) {
  static const std::set<std::string> endings = {".jsonl", ".ndjson", ".json",
                                                ".csv",   ".tsv",    ".txt"};
  static const std::set<std::string> companions = {"readme",       "license",       "licence",
                                                   "dataset_info", "dataset_infos", "dataset_dict",
                                                   "state",        "results"};
  const Path name = plain_name(file);
  return (endings.contains(name.extension()) || has_columnar_name(file)) &&
         !companions.contains(name.stem()) && name.stem().extension() != ".examples" &&
         !is_label_file(file);
}

// Relative to the folder, and sorted.
std::vector<Path> list_data_files(const Path& folder) {
  namespace fs = std::filesystem;
  constexpr int deepest_folder = 4;  // also ends circles of links
  std::vector<Path> files;
  std::error_code error;
  std::error_code ignored;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::follow_directory_symlink,
                                         error);
  for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    const std::string name = entry->path().filename();
    const bool hidden = name.starts_with('.') || name == "__MACOSX";
    if (hidden || entry.depth() == deepest_folder) entry.disable_recursion_pending();
    if (!hidden && !entry->is_directory(ignored) && is_data_file(name)) {
      files.push_back(entry->path().lexically_relative(folder));
    }
  }
  if (error) throw InputError("{}: cannot list: {}", folder.string(), error.message());
  std::map<Path, std::optional<std::vector<Path>>> saved;  // by folder
  std::erase_if(files, [&](const Path& file) {
    const Path parent = folder / file.parent_path();
    if (!saved.contains(parent)) saved[parent] = saved_data_files(parent);
    const std::optional<std::vector<Path>>& listed = saved[parent];
    return listed && std::ranges::count(*listed, parent / file.filename()) == 0;
  });
  std::ranges::sort(files);
  return files;
}

// Those with the first of the phrases that any has.
std::vector<Path> files_of_split(const Task& task, const std::vector<Path>& files,
                                 const std::vector<std::string>& phrases) {
  std::vector<Path> found;
  for (size_t i = 0; i < phrases.size() && found.empty(); ++i) {
    std::ranges::copy_if(files, std::back_inserter(found), [&](const Path& file) {
      return has_any_of(file, {phrases[i]}) && !has_any_of(file, task.exclude);
    });
  }
  return found;
}

// One file for each set of names that differ only in their numbers.
std::vector<std::string> distinct_sets(const std::vector<Path>& files) {
  std::set<NameWords> seen;
  std::vector<std::string> sets;
  for (const Path& file : files) {
    NameWords words = words_of(file);
    std::erase_if(words, [](const std::string& word) { return parse_whole_number(word); });
    if (seen.insert(words).second) sets.push_back(printable(file.native(), 100));
  }
  constexpr size_t most_shown = 8;
  if (sets.size() > most_shown) {
    sets.resize(most_shown);
    sets.emplace_back("more");
  }
  return sets;
}

// Leaves out valid.parquet beside valid.jsonl. Under any other name, it may be other data.
void drop_columnar_copies(const Path& folder, std::vector<Path>& files) {
  const auto stem_of = [](const Path& file) {
    return file.parent_path() / plain_name(file).stem();
  };
  std::map<Path, Path> texts;
  for (const Path& file : files) {
    if (!has_columnar_name(file)) texts[stem_of(file)] = file;
  }
  std::erase_if(files, [&](const Path& file) {
    if (!has_columnar_name(file) || !texts.contains(stem_of(file))) return false;
    note(fmt::format("{}: not read, since it is taken for a copy of {}", (folder / file).string(),
                     texts[stem_of(file)].filename().string()));
    return true;
  });
}

// `files` and the result are relative to the folder.
std::vector<Path> choose_among(const Task& task, const Path& folder, const std::vector<Path>& files,
                               Split split) {
  if (files.empty()) {
    throw InputError(
        "{}: has no JSON, CSV, TSV or Parquet files; name the data set's file or folder",
        folder.string());
  }
  const std::vector<std::string>& phrases = split == Split::shots ? task.shots_split : task.split;
  std::vector<Path> found = files_of_split(task, files, phrases);
  if (found.empty()) {
    // Where no name tells a split, the folder itself is one.
    const std::vector<std::string> splits = {
        "train", "training", "dev", "val", "valid", "test", "tests", "evaluation", "validation"};
    if (std::ranges::none_of(files, [&](const Path& file) { return has_any_of(file, splits); })) {
      std::ranges::copy_if(files, std::back_inserter(found),
                           [&](const Path& file) { return !has_any_of(file, task.exclude); });
    }
  }
  if (found.empty()) {
    throw InputError("{}: has no file of the {} split of {}, only {}; name the file to use",
                     folder.string(), phrases[0], task.name,
                     format_list(distinct_sets(files), "and"));
  }
  drop_columnar_copies(folder, found);
  if (const std::vector<std::string> sets = distinct_sets(found);
      sets.size() > 1 && task.group_by.empty()) {
    throw InputError("{}: the {} of {} could be {}; name the file to use", folder.string(),
                     split == Split::shots ? "shots" : "examples", task.name,
                     format_list(sets, "or"));
  }
  return found;
}

NameWords words_that_pair(const Path& file) {
  NameWords words = words_of(plain_name(file).stem());
  for (const char* word : {"labels", "label", "gold", "data"}) std::erase(words, word);
  return words;
}

}  // namespace

std::vector<Path> find_data_files(const Task& task, const Path& data, Split split) {
  if (names_hub_data(data)) {
    const HubDataSet set(data);
    Task wanted = task;
    if (set.split()) wanted.split = wanted.shots_split = {*set.split()};
    return set.fetch(choose_among(wanted, data, set.files(), split));
  }
  const std::vector<Path> matches = expand_glob(data);
  if (matches.empty()) throw InputError("{}: no such file or folder", data.string());
  std::vector<Path> files;
  std::error_code ignored;
  for (const Path& match : matches) {
    if (is_directory(match, ignored)) {
      for (const Path& file : choose_among(task, match, list_data_files(match), split))
        files.push_back(match / file);
    } else if (matches.size() == 1 || !is_label_file(match)) {
      files.push_back(match);
    }
  }
  return files;
}

bool has_shots_split(const Task& task, const Path& data) {
  if (names_hub_data(data))
    return !files_of_split(task, HubDataSet(data).files(), task.shots_split).empty();
  std::error_code ignored;
  return is_directory(data, ignored) &&
         !files_of_split(task, list_data_files(data), task.shots_split).empty();
}

std::optional<Path> find_label_file(const Path& file) {
  const NameWords wanted = words_that_pair(file);
  for (const Path& other : expand_glob(file.parent_path() / "*")) {
    if (other != file && is_label_file(other) && words_that_pair(other) == wanted) return other;
  }
  return std::nullopt;
}

}  // namespace triax::corpus
