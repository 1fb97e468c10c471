#include "model/checkpoint/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "model/checkpoint/checked_json.h"
#include "model/checkpoint/manifest.h"

namespace triax::model {
namespace {

static_assert(std::endian::native == std::endian::little, "files hold numbers as memory does");

using checked_json::Json;

constexpr int64_t header_byte_limit = 100'000'000;  // the format's own

int64_t element_bytes(const SafeTensor& tensor) {
  constexpr std::pair<std::string_view, int64_t> sizes[] = {
      {"BOOL", 1}, {"U8", 1},  {"I8", 1},  {"F8_E4M3", 1}, {"F8_E5M2", 1},
      {"U16", 2},  {"I16", 2}, {"F16", 2}, {"BF16", 2},    {"U32", 4},
      {"I32", 4},  {"F32", 4}, {"U64", 8}, {"I64", 8},     {"F64", 8}};
  for (const auto& [dtype, bytes] : sizes) {
    if (dtype == tensor.dtype) return bytes;
  }
  throw InputError("the element type \"{}\" is not supported", tensor.dtype);
}

int64_t value_bytes(const SafeTensor& tensor) {
  int64_t bytes = element_bytes(tensor);
  for (const int64_t length : tensor.shape) {
    if (__builtin_mul_overflow(bytes, length, &bytes)) throw InputError("the shape is too large");
  }
  return bytes;
}

// `data` is the part of the file after the header.
PlacedSafeTensor parse_tensor(const std::string& name, const Json& entry, Range data) {
  using namespace checked_json;
  try {
    SafeTensor tensor{name, member_as<std::string>(entry, "dtype"),
                      as_counts(member(entry, "shape"), "shape")};
    const auto [begin, end] = as_count_pair(member(entry, "data_offsets"), "data_offsets");
    if (end > data.size()) throw InputError("it ends beyond the file, which may be cut short");
    if (end - begin != value_bytes(tensor)) throw InputError("its bytes do not match its shape");
    return {std::move(tensor), {data.begin + begin, data.begin + end}};
  } catch (const InputError& error) {
    throw InputError("tensor \"{}\": {}", name, error.what());
  }
}

void check_filled(const std::map<std::string, PlacedSafeTensor>& tensors, Range data) {
  std::vector<std::pair<int64_t, int64_t>> spans = {{data.end, data.end}};
  for (const auto& [name, tensor] : tensors) {
    spans.emplace_back(tensor.bytes.begin, tensor.bytes.end);
  }
  std::sort(spans.begin(), spans.end());
  int64_t next = data.begin;
  for (const auto& [begin, end] : spans) {
    if (begin > next) throw InputError("byte {} belongs to no tensor", next);
    if (begin < next) throw InputError("byte {} belongs to two tensors", begin);
    next = end;
  }
}

}  // namespace

std::string format_safetensors_header(const std::vector<SafeTensor>& tensors,
                                      const std::map<std::string, std::string>& metadata) {
  Json entries = Json::object();
  if (!metadata.empty()) entries["__metadata__"] = metadata;
  int64_t offset = 0;
  for (const SafeTensor& tensor : tensors) {
    const int64_t end = offset + value_bytes(tensor);
    entries[tensor.name] = {
        {"dtype", tensor.dtype}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = entries.dump();
  const int64_t length = round_up(std::ssize(text), 8);  // aligns the values
  ensure(length <= header_byte_limit, "a safetensors header is within the format's limit");
  text.resize(length, ' ');
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

int64_t safetensors_header_bytes(std::string_view start, int64_t file_bytes) {
  if (std::min(std::ssize(start), file_bytes) < safetensors_length_bytes) {
    throw InputError("it is too short for a safetensors file");
  }
  uint64_t length = 0;
  std::memcpy(&length, start.data(), sizeof length);
  if (std::cmp_greater(length,
                       std::min(header_byte_limit, file_bytes - safetensors_length_bytes))) {
    throw InputError("its header claims {} bytes; it is cut short or is not safetensors", length);
  }
  return safetensors_length_bytes + static_cast<int64_t>(length);
}

std::map<std::string, PlacedSafeTensor> parse_safetensors_header(std::string_view start,
                                                                 int64_t file_bytes) {
  const Range data{safetensors_header_bytes(start, file_bytes), file_bytes};
  if (std::ssize(start) < data.begin) throw InputError("its header is cut short");
  const Json header =
      checked_json::parse(start.substr(0, data.begin).substr(safetensors_length_bytes));
  std::map<std::string, PlacedSafeTensor> tensors;
  for (const auto& [name, entry] : checked_json::as<Json::object_t>(header, "header")) {
    if (name != "__metadata__") tensors[name] = parse_tensor(name, entry, data);
  }
  check_filled(tensors, data);
  return tensors;
}

std::string format_safetensors_index(const std::map<std::string, std::string>& file_by_tensor,
                                     int64_t value_bytes) {
  Json index;
  index["metadata"]["total_size"] = value_bytes;
  index["weight_map"] = file_by_tensor;
  return index.dump(2) + "\n";
}

std::set<std::string> parse_safetensors_index(std::string_view text) {
  using namespace checked_json;
  const Json index = parse(text);
  std::set<std::string> files;
  for (const auto& [tensor, file] : member_as<Json::object_t>(index, "weight_map")) {
    if (!is_plain_file_name(*files.insert(as<std::string>(file, tensor)).first)) {
      throw InputError("{} is not a file in its folder", file.dump());
    }
  }
  return files;
}

}  // namespace triax::model
