// The header of a safetensors file: its length in 8 little-endian bytes, then JSON that places each
// tensor in the rest of the file. Parsers throw InputError with the cause; callers add the file.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/arithmetic.h"

namespace triax::model {

constexpr int64_t safetensors_length_bytes = 8;

struct SafeTensor {
  std::string name;
  std::string dtype;  // as the format spells it: F32, BF16, I64 ...
  std::vector<int64_t> shape;
};

struct PlacedSafeTensor : SafeTensor {
  Range bytes;  // from the start of the file
};

// The bytes that come before the tensors' values, which then follow in this order without gaps.
std::string format_safetensors_header(const std::vector<SafeTensor>& tensors,
                                      const std::map<std::string, std::string>& metadata = {});

// The header's size with its length, from the first 8 bytes of a file of `file_bytes`.
int64_t safetensors_header_bytes(std::string_view start, int64_t file_bytes);

// The tensors by name, from at least the file's header. They fill the rest of the file exactly.
std::map<std::string, PlacedSafeTensor> parse_safetensors_header(std::string_view start,
                                                                 int64_t file_bytes);

// The index of a model in several files, which says which file has each tensor.
std::string format_safetensors_index(const std::map<std::string, std::string>& file_by_tensor,
                                     int64_t value_bytes);
std::set<std::string> parse_safetensors_index(std::string_view text);  // the files' names

}  // namespace triax::model
