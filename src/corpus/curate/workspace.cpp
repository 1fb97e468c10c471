#include "corpus/curate/workspace.h"

#include <algorithm>
#include <set>
#include <vector>

#include "base/error.h"
#include "base/format.h"
#include "base/line_log.h"

namespace triax::corpus::curate {
namespace {

namespace fs = std::filesystem;

void check_step(const std::error_code& error, const Path& path, std::string_view verb) {
  if (error) throw Error("{}: cannot {}: {}", path.string(), verb, error.message());
}

std::vector<Path> entries_of(const Path& folder) {
  std::error_code error;
  std::vector<Path> entries(fs::directory_iterator(folder, error), {});
  check_step(error, folder, "list");
  return entries;
}

bool is_unfinished_file(const Path& path) {
  return path.extension().native().starts_with(".partial-");
}

void refuse_foreign_folder(const Path& output) {
  if (!is_there(output) || is_there(output / curation_mark)) return;
  if (!is_directory(output)) {
    throw InputError("{}: is a file; `output` names a folder", output.string());
  }
  for (const Path& entry : entries_of(output)) {
    if (entry.filename().native().starts_with('.') && entry.filename() != ".work") continue;
    throw InputError("{}: has files of its own, such as {}; choose an empty or new `output`",
                     output.string(), entry.filename().string());
  }
}

// The keys of the lines "KEY = VALUE" that only one of the two has.
std::vector<std::string> differing_keys(const std::string& a, const std::string& b) {
  std::multiset<std::string_view> lines;
  for (const std::string* text : {&a, &b}) {
    for (const std::string_view line : finished_lines(*text)) lines.insert(line);
  }
  std::set<std::string> keys;
  for (const std::string_view line : lines) {
    if (lines.count(line) == 1) keys.emplace(line.substr(0, line.find(" = ")));
  }
  return {keys.begin(), keys.end()};
}

// Leaves whatever else the user has put there.
void remove_source_folder(const Path& folder) {
  for (const Path& file : entries_of(folder)) {
    const std::string name = file.filename();
    const bool is_ours = name.ends_with(".jsonl") || name.ends_with(".jsonl.zst");
    if (is_ours && name.starts_with("part-")) remove_path(file);
  }
  std::error_code not_empty;
  fs::remove(folder, not_empty);
}

void move_into(const Path& from, const Path& folder) {
  const Path to = folder / from.filename();
  if (is_directory(from) && is_there(to)) {
    for (const Path& file : entries_of(from)) move_into(file, to);
    return sync_folder(to);
  }
  std::error_code error;
  fs::rename(from, to, error);
  check_step(error, to, "write");
}

// The lines "source N = NAME" of a description.
std::vector<std::string> source_names(const std::string& description) {
  std::vector<std::string> names;
  for (const std::string_view line : finished_lines(description)) {
    const size_t number_end = line.find_first_not_of("0123456789", 7);
    if (!line.starts_with("source ") || line.find(" = ") != number_end) continue;
    names.push_back(Path(line.substr(number_end + 3)).filename());
  }
  return names;
}

}  // namespace

bool is_there(const Path& path) {
  std::error_code error;
  const bool found = exists(path, error);
  check_step(error, path, "read");
  return found;
}

void make_folder(const Path& folder) {
  std::error_code error;
  create_directories(folder, error);
  check_step(error, folder, "make the folder");
}

void remove_path(const Path& path) {
  std::error_code error;
  remove_all(path, error);
  check_step(error, path, "remove");
}

Workspace::Workspace(const Path& output_folder)
    : output(output_folder), work(output_folder / ".work") {}

Workspace::State Workspace::claim(const std::string& description, bool overwrite) {
  refuse_foreign_folder(output);
  lock_.emplace(output);
  const bool is_finished = is_there(output / curation_stats);
  const bool resumes =
      !overwrite && is_there(output / curation_mark) && (is_finished || has_work());
  if (resumes) {
    compare(description);
  } else {
    discard();
    write_file(output / curation_mark, description);
  }
  if (resumes && (is_finished || is_there(done / curation_stats))) {
    publish();
    return State::finished;
  }
  for (const Path& folder : {read, scored, dedup, hits, written, done}) make_folder(folder);
  const std::vector<Path> files(fs::recursive_directory_iterator(work), {});
  for (const Path& file : files) {
    if (!is_directory(file) && is_unfinished_file(file)) remove_path(file);
  }
  return resumes ? State::resumed : State::fresh;
}

bool Workspace::has_work() const {
  const auto is_summary = [](const Path& file) { return file.extension() == ".json"; };
  return is_there(read) && std::ranges::any_of(entries_of(read), is_summary);
}

void Workspace::compare(const std::string& description) const {
  std::vector<std::string> keys = differing_keys(read_file(output / curation_mark), description);
  if (keys.empty()) return;
  throw InputError(
      "{}: holds a curation that differs from this one in {}; choose another `output`, or pass "
      "--overwrite to delete it and start again",
      output.string(), format_list(keys, "and"));
}

// The stats come last, since they say that the curation is whole.
void Workspace::publish() const {
  if (!is_there(output / curation_stats)) {
    for (const Path& entry : entries_of(done)) {
      if (entry.filename() != curation_stats) move_into(entry, output);
    }
    sync_folder(output);
    move_into(done / curation_stats, output);
    sync_folder(output);
  }
  remove_path(work);
}

// Deletes in such an order that a half-deleted curation never looks finished.
void Workspace::discard() const {
  if (!is_there(output / curation_mark)) return;
  const std::string description = read_file(output / curation_mark);
  write_file(output / curation_mark, description + "being deleted = true\n");
  for (const std::string_view name : output_files) remove_path(output / name);
  remove_path(work);
  for (const std::string& name : source_names(description)) {
    if (is_directory(output / name)) remove_source_folder(output / name);
  }
}

}  // namespace triax::corpus::curate
