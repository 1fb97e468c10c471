// Open files, read and written through interruptions and short counts.
#pragma once

#include <unistd.h>

#include <optional>
#include <span>
#include <utility>

#include "base/files.h"

namespace triax {

// Writes at `offset`, or else where the descriptor stands. After a failure, errno has the cause.
[[nodiscard]] bool write_all(int descriptor, std::string_view bytes,
                             std::optional<int64_t> offset = {});

// Owns what open() gave, which is negative after a failure.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  operator int() const { return number_; }

 private:
  int number_;
};

// A file or pipe. Its failures are InputErrors.
struct ReadableFile {
  explicit ReadableFile(Path name);

  // Fills `block` unless the file ends, also from a pipe, so that nothing depends on timing.
  std::string_view read(std::span<char> block);

  Path path;
  Descriptor descriptor;
  bool at_end = false;
};

// A file that is changed in place, and made if need be.
struct WritableFile {
  WritableFile(Path name, int flags);

  void check(bool succeeded) const;  // throws an Error with errno's cause
  void truncate(int64_t bytes) const { check(ftruncate(descriptor, bytes) == 0); }

  Path path;
  Descriptor descriptor;
};

}  // namespace triax
