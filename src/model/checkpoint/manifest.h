// A checkpoint's manifest.json: what it holds, where, and the checksums (docs/checkpoints.md).
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "base/region.h"

namespace triax::model {

// A file of a checkpoint is missing, or is not what was saved: corrupt, as opposed to incompatible.
class DamagedCheckpoint : public InputError {
 public:
  DamagedCheckpoint(const Path& file, std::string_view cause)
      : InputError("{}: the checkpoint is damaged: {}", file.string(), cause) {}
};

constexpr int64_t checkpoint_format_version = 1;
constexpr std::string_view manifest_file_name = "manifest.json";
constexpr int64_t manifest_byte_limit = int64_t{1} << 30;

// Each block of this many bytes of a file has its own checksum. Part of the format.
constexpr int64_t checksum_block_bytes = int64_t{1} << 20;

struct MatrixShape {
  int64_t rows = 0;
  int64_t cols = 0;

  bool holds(const Region& region) const {
    return intersect(region.rows, {0, rows}) == region.rows &&
           intersect(region.cols, {0, cols}) == region.cols;
  }
  bool operator==(const MatrixShape&) const = default;
};

struct SavedSlice {
  std::string matrix;
  Region region;

  std::string tensor_name() const;  // in its safetensors file, such as "a.weight[0:4,0:8]"
};

struct SavedFile {
  std::string name;
  int64_t bytes = 0;
  std::vector<uint64_t> checksums;  // by block
  std::vector<SavedSlice> slices;   // in the file's order
};

struct Manifest {
  int64_t step = 0;
  std::string state = "null";  // JSON text
  std::map<std::string, MatrixShape> matrices;
  std::vector<SavedFile> files;
};

// Whether a manifest may list a file of this name: it stays in the folder, and is not the manifest.
inline bool is_plain_file_name(std::string_view name) {
  return !name.empty() && name != "." && name != ".." && name != manifest_file_name &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos;
}

// Throws Error if the state is not JSON.
std::string format_manifest(const Manifest& manifest);

// Throws DamagedCheckpoint, or a plain InputError for a newer format. `source` is for messages.
// Whether the slices tile their matrices is left to `find_flaw`.
Manifest parse_manifest(std::string_view bytes, const Path& source);

// Why the manifest does not describe a whole checkpoint, or an empty string if it does.
std::string find_flaw(const Manifest& manifest);

}  // namespace triax::model
