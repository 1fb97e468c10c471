// The files of a curation's work folder, which are read and written a buffer at a time. They are
// not mapped, since mapped pages would count against the memory limit.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/descriptors.h"

namespace triax::corpus::curate {

template <typename T>
std::string_view bytes_of(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

// Any thread may read it.
class WorkFile {
 public:
  explicit WorkFile(Path path);  // to read

  // An empty file to write and read. It has no name, so it cannot outlive the process.
  static WorkFile scratch(const Path& folder);

  int64_t size() const { return size_; }

  void read(int64_t offset, int64_t count, void* bytes) const;
  void write(int64_t offset, std::string_view bytes);

  // Of a file that is an array of T.
  template <typename T>
  T at(int64_t index) const {
    T value;
    read(index * sizeof(T), sizeof(T), &value);
    return value;
  }

 private:
  WorkFile(Path path, Descriptor descriptor)
      : path_(std::move(path)), descriptor_(std::move(descriptor)) {}

  Path path_;
  Descriptor descriptor_;
  int64_t size_ = 0;
};

// A buffered AtomicFile that is created only when first needed.
class FileWriter {
 public:
  explicit FileWriter(Path path) : path_(std::move(path)) {}

  void write(std::string_view bytes);

  template <typename T>
  void write_record(const T& record) {
    write(bytes_of(std::span(&record, 1)));
  }

  int64_t size() const { return size_; }

  void commit();
  void commit_unless_empty();

 private:
  void write_through(std::string_view bytes);

  Path path_;
  std::optional<AtomicFile> file_;
  std::string buffer_;
  int64_t size_ = 0;
};

}  // namespace triax::corpus::curate
