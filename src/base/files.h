// Reading whole files, finding files by pattern, and writing files that appear whole or not at all.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace triax {

using Path = std::filesystem::path;

// The file's bytes. Throws InputError if it cannot be read or is longer than `limit`.
std::string read_file(const Path& path, int64_t limit = int64_t{1} << 30);

// As read_file, in UTF-8 without a byte-order mark, from UTF-8 or UTF-16.
std::string read_text_file(const Path& path, int64_t limit = int64_t{1} << 30);

// Whether it stands for a data set on the Hub, as "hf:owner/name" does.
inline bool names_hub_data(const Path& path) { return path.native().starts_with("hf:"); }

// Replaces a leading "~/" by the home folder.
Path expand_home(const Path& path);

// The paths that a shell pattern matches, sorted. A path that exists matches only itself, and
// leading folders that exist are taken literally, whatever characters they have.
std::vector<Path> expand_glob(const Path& pattern);

// Whether `path` is `folder` or lies below it, with links followed. Neither need exist.
bool lies_within(const Path& path, const Path& folder);

// Makes the folder's entries (new names, renames) survive a power cut.
void sync_folder(const Path& folder);

// A read-only mapping. Throws InputError if the file cannot be opened.
class MappedFile {
 public:
  explicit MappedFile(const Path& path);
  MappedFile(MappedFile&& other) noexcept;
  MappedFile& operator=(MappedFile&& other) noexcept;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

  // Takes the pages that were read out of the process's resident memory. They can be read again.
  void release_pages() const;

 private:
  std::string_view bytes_;
};

// Writes under a temporary name beside `path`. Unless it is committed, nothing is left behind.
class AtomicFile {
 public:
  explicit AtomicFile(Path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);  // unbuffered
  void write_at(int64_t offset, std::string_view bytes);
  std::string read_at(int64_t offset, int64_t count) const;  // of what was written
  int64_t size() const { return size_; }

  // Puts the data on the disk, so that a full disk shows before any name changes.
  void sync();

  // Syncs the data and gives the file its name, replacing any file that has it.
  void commit();

 private:
  [[noreturn]] void fail() const;

  Path path_;
  Path temporary_;
  int descriptor_ = -1;
  int64_t size_ = 0;
};

void write_file(const Path& path, std::string_view bytes);  // through an AtomicFile

}  // namespace triax
