// Several files cannot be renamed at once, so a journal makes the renames reversible. It lists the
// outputs' names, each ended by a zero byte. A commit moves the old files to NAME.partial-old, adds
// an empty name and the order of the new files to the journal, and renames those.
#include "base/publication.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <ranges>
#include <sstream>

#include "base/error.h"
#include "base/file_system.h"
#include "base/progress.h"

namespace triax {
namespace {

Path hidden_beside(const Path& output, std::string_view ending) {
  return output.parent_path() / fmt::format(".{}.{}", output.filename().string(), ending);
}

Path lease_of(const std::vector<Path>& outputs) { return hidden_beside(outputs.at(0), "lease"); }
Path journal_of(const std::vector<Path>& outputs) { return hidden_beside(outputs[0], "journal"); }
Path backup_of(const Path& output) { return output.string() + ".partial-old"; }

bool is_taken(const Path& path) { return exists(symlink_status(path)); }

void rename_output(const Path& from, const Path& to) {
  if (std::rename(from.c_str(), to.c_str()) == 0) return;
  throw Error("{}: cannot rename to {}: {}", from.string(), to.filename().string(),
              std::strerror(errno));
}

[[noreturn]] void refuse_folder(const Path& folder, std::error_code cause) {
  fail_to_create(fmt::format("{}: cannot write into it as a folder ({}); choose another --output",
                             folder.empty() ? "." : folder.string(), cause.message()),
                 cause);
}

struct Journal {
  std::vector<Path> outputs;
  std::vector<Path> order;  // of the renames, once they have begun
};

void append_to_journal(const Path& path, const std::vector<Path>& outputs, bool is_order) {
  std::string text(is_order ? 1 : 0, '\0');
  for (const Path& output : outputs) text += output.filename().string() + '\0';
  const WritableFile file(path, O_WRONLY | O_APPEND);
  file.check(write_all(file.descriptor, text));
  if (!is_order) return;
  file.check(fdatasync(file.descriptor) == 0);
  sync_folder(path.parent_path());
}

Journal read_journal(const Path& path) {
  Journal journal;
  if (!is_taken(path)) return journal;
  std::vector<Path>* list = &journal.outputs;
  std::istringstream text(read_file(path));
  for (std::string name; std::getline(text, name, '\0') && !text.eof();) {
    if (name.empty()) {
      list = &journal.order;
    } else if (name != "." && name != ".." && name.find('/') == std::string::npos) {
      list->push_back(path.parent_path() / name);
    }
  }
  return journal;
}

// Takes the new files away, unless all have come. One that is younger than the journal is not ours.
void withdraw_incomplete_set(const Path& path, const Journal& journal) {
  if (journal.order.empty() || is_taken(journal.order.back())) return;
  for (const Path& file : std::views::reverse(journal.order)) {
    if (is_regular_file(file) && last_write_time(file) <= last_write_time(path)) remove(file);
  }
  // Old files will have these names again, so this must not be repeated.
  off_t bytes = 0;
  for (const Path& output : journal.outputs) bytes += std::ssize(output.filename().native()) + 1;
  WritableFile(path, O_WRONLY).truncate(bytes);
}

// Old files come back only if all of them can, and are otherwise those that a whole set replaced.
void restore_or_remove_backups(std::vector<Path> outputs) {
  std::erase_if(outputs, [](const Path& output) { return !is_taken(backup_of(output)); });
  if (std::ranges::any_of(outputs, is_taken)) {
    for (const Path& output : outputs) remove(backup_of(output));
  } else {
    for (const Path& output : outputs) rename_output(backup_of(output), output);
  }
}

}  // namespace

void check_output_folder(const Path& folder) {
  std::error_code error;
  Path above = absolute(folder / ".", error);
  while (above.has_relative_path() && !exists(above, error)) above = above.parent_path();
  if (access((above / ".").c_str(), W_OK) != 0)
    refuse_folder(folder, {errno, std::generic_category()});
}

OutputFolder::OutputFolder(const Path& folder) {
  check_output_folder(folder);
  std::error_code error;
  for (Path above = folder; above.has_relative_path() && !exists(above, error);) {
    made_.push_back(above);
    above = above.parent_path();
  }
  if (!made_.empty()) create_directories(folder, error);
  if (error) refuse_folder(folder, error);
}

OutputFolder::~OutputFolder() {
  for (const Path& folder : made_) rmdir(folder.c_str());
}

Publication::Publication(std::vector<Path> outputs, Check check)
    : outputs_(std::move(outputs)),
      check_(std::move(check)),
      folder_(outputs_.at(0).parent_path()),
      lease_(lease_of(outputs_), outputs_[0]) {
  tidy();
  check_();
}

Publication::~Publication() {
  files_.clear();
  try {
    tidy();
  } catch (const std::exception& error) {
    note(fmt::format("{}; the next job with this output will tidy up", error.what()));
  }
}

bool Publication::is_unfinished(const std::vector<Path>& outputs) {
  std::error_code ignored;
  return exists(lease_of(outputs), ignored) || exists(journal_of(outputs), ignored);
}

AtomicFile& Publication::open(const Path& output) {
  ensure(std::ranges::count(outputs_, output) > 0, "only a claimed output is written");
  if (opened_.empty() && outputs_.size() > 1) {
    append_to_journal(journal_of(outputs_), outputs_, false);
  }
  opened_.push_back(output);
  return files_.emplace_back(output);
}

Path Publication::open_folder() {
  partial_folder_ = partial_path(outputs_[0]);
  make_folders(partial_folder_);
  copy_permissions(outputs_[0], partial_folder_);
  return partial_folder_;
}

void Publication::commit() {
  for (AtomicFile& file : files_) file.sync();
  check_();
  if (!partial_folder_.empty()) {
    rename_output(partial_folder_, outputs_[0]);
    sync_folder(outputs_[0].parent_path());
  } else if (outputs_.size() == 1) {
    files_.at(0).commit();
  } else {
    commit_several_files();
  }
}

void Publication::commit_several_files() {
  for (const Path& output : std::views::reverse(opened_)) {
    if (is_taken(output) && !is_directory(output)) rename_output(output, backup_of(output));
  }
  append_to_journal(journal_of(outputs_), opened_, true);
  for (AtomicFile& file : files_) file.commit();
}

// Each step can be interrupted and done again.
void Publication::tidy() const {
  const Path path = journal_of(outputs_);
  const Journal journal = read_journal(path);
  withdraw_incomplete_set(path, journal);
  restore_or_remove_backups(journal.outputs);
  for (const Path& output : journal.outputs) remove_partials(output);
  for (const Path& output : outputs_) remove_partials(output);
  remove(path);
}

}  // namespace triax
