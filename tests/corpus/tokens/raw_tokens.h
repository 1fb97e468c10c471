// Token files put together field by field, without the writer under test.
#pragma once

#include <cstdint>
#include <fstream>
#include <numeric>
#include <string>
#include <vector>

#include "support/support.h"

namespace triax::testing {

// The lowest `width` bytes of each value.
inline std::string little_endian(const std::vector<int64_t>& values, int width) {
  std::string bytes;
  for (const int64_t value : values) {
    for (int i = 0; i < width; ++i) bytes += static_cast<char>(value >> (8 * i));
  }
  return bytes;
}

inline std::vector<int64_t> counting(int64_t count, int64_t first = 0) {
  std::vector<int64_t> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

struct RawIndex {
  std::vector<int64_t> lengths;
  int type_code = 4;
  int width = 4;
  std::vector<int64_t> marks = counting(std::ssize(lengths) + 1);

  int64_t tokens() const { return std::accumulate(lengths.begin(), lengths.end(), int64_t{0}); }

  std::string bytes() const {
    std::vector<int64_t> offsets;
    int64_t offset = 0;
    for (const int64_t length : lengths) {
      offsets.push_back(offset);
      offset += length * width;
    }
    return std::string("MMIDIDX\0\0", 9) + little_endian({1}, 8) + little_endian({type_code}, 1) +
           little_endian({std::ssize(lengths), std::ssize(marks)}, 8) + little_endian(lengths, 4) +
           little_endian(offsets, 8) + little_endian(marks, 8);
  }
};

// Each token's id is `first` plus its place, so a sample shows where it came from.
inline Path write_counting(const TemporaryFolder& folder, const std::string& name,
                           const RawIndex& index, int64_t first = 0) {
  folder.write(name + ".idx", index.bytes());
  folder.write(name + ".bin", little_endian(counting(index.tokens(), first), index.width));
  return folder / name;
}

// All ids are 0, and they take no room on the disk.
inline Path write_sparse(const TemporaryFolder& folder, const std::string& name,
                         const RawIndex& index) {
  folder.write(name + ".idx", index.bytes());
  resize_file(folder.write(name + ".bin", ""), index.tokens() * index.width);
  return folder / name;
}

inline void overwrite(const Path& file, int64_t offset, const std::string& bytes) {
  std::fstream stream(file, std::ios::in | std::ios::out | std::ios::binary);
  stream.seekp(offset);
  stream << bytes;
}

}  // namespace triax::testing
