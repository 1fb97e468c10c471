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

void refuse_other_curation(const Path& output, const std::vector<std::string>& keys) {
  if (keys.empty()) return;
  throw InputError(
      "{}: holds a curation that differs from this one in {}; choose another `output`, or pass "
      "--overwrite to replace it",
      output.string(), format_list(keys, "and"));
}

// A new file or folder gets the mode of the one that it will replace.
void copy_modes(const Path& old_folder, const Path& new_folder) {
  for (const Path& entry : entries_of(new_folder)) {
    const Path old = old_folder / entry.filename();
    if (!is_there(old) || is_directory(old) != is_directory(entry)) continue;
    std::error_code no_modes;  // on some file systems
    fs::permissions(entry, fs::status(old).permissions(), no_modes);
    if (is_directory(entry)) copy_modes(old, entry);
  }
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

Workspace::State Workspace::claim(const Description& description, bool overwrite) {
  refuse_foreign_folder(output);
  lock_.emplace(output);
  if (is_there(done / curation_stats)) publish();
  if (!is_there(output / curation_mark)) write_file(output / curation_mark, description.text);
  const State state = overwrite ? State::fresh : find_state(description);
  if (state == State::finished) {
    if (!is_there(work_mark_)) remove_work();
    return state;
  }
  if (state != State::resumed) remove_work();
  for (const Path& folder : {read, scored, dedup, hits, written, done}) make_folder(folder);
  if (state != State::resumed) write_file(work_mark_, description.text);
  const std::vector<Path> files(fs::recursive_directory_iterator(work), {});
  for (const Path& file : files) {
    if (!is_directory(file) && is_unfinished_file(file)) remove_path(file);
  }
  return state;
}

// Work of format 1 has no mark of its own. It is done again, since all passes have changed.
Workspace::State Workspace::find_state(const Description& description) const {
  const bool is_finished = is_there(output / curation_stats);
  if (is_there(work_mark_)) {
    const auto keys = differing_keys(read_file(work_mark_), description.text);
    if (keys.empty()) return has_work() ? State::resumed : State::fresh;
    if (!is_finished && has_work()) refuse_other_curation(output, keys);
  }
  if (!is_finished && !has_work() && !is_there(output / report_file)) return State::fresh;
  const std::string stored = read_file(output / curation_mark);
  const bool is_format_1 = stored.starts_with("format = 1\n");
  refuse_other_curation(
      output, differing_keys(stored, is_format_1 ? description.in_format_1() : description.text));
  if (is_finished) return State::finished;
  return is_format_1 ? State::restarted : State::fresh;
}

bool Workspace::has_work() const {
  const auto is_summary = [](const Path& file) { return file.extension() == ".json"; };
  return is_there(read) && std::ranges::any_of(entries_of(read), is_summary);
}

// The stats come last, since they say that the curation is whole. After a kill, `claim` goes on.
void Workspace::publish() const {
  if (is_there(work_mark_)) {
    copy_modes(output, done);
    remove_output();
    move_into(work_mark_, output);
    sync_folder(output);
  }
  for (const Path& entry : entries_of(done)) {
    if (entry.filename() != curation_stats) move_into(entry, output);
  }
  sync_folder(output);
  move_into(done / curation_stats, output);
  sync_folder(output);
  remove_work();
}

// The mark goes first, so that no job resumes from what is half deleted.
void Workspace::remove_work() const {
  remove_path(work_mark_);
  remove_path(work);
}

// The stats go first, so that a half-deleted curation never looks finished.
void Workspace::remove_output() const {
  for (const std::string_view name : output_files) remove_path(output / name);
  for (const std::string& name : source_names(read_file(output / curation_mark))) {
    if (is_directory(output / name)) remove_source_folder(output / name);
  }
}

}  // namespace triax::corpus::curate
