#include "model/hf/weights.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>

#include "base/error.h"
#include "model/checkpoint/checkpoint.h"

namespace triax::model {
namespace {

constexpr int64_t band_values = int64_t{1} << 17;      // converted at a time, within the cache
constexpr int64_t resident_values = int64_t{1} << 21;  // read before their pages are released

struct Half {
  uint16_t bits;
};

float widen(float value) { return value; }
float widen(Bf16 value) { return to_float(value); }
float widen(Half value) {
  const uint32_t sign = (value.bits & 0x8000U) << 16;
  const uint32_t rest = value.bits & 0x7fffU;
  uint32_t bits = (rest << 13) + ((rest >= 0x7c00U ? 224U : 112U) << 23);  // moves the exponent
  if (rest < 0x400U) bits = std::bit_cast<uint32_t>(static_cast<float>(rest) * 0x1p-24F);
  return std::bit_cast<float>(sign | bits);
}

// Values in a file, which need not be aligned. Strides count values.
struct StridedValues {
  const char* data;
  int64_t row_stride;
  int64_t col_stride;
  float offset;  // added to each
};

template <typename From, typename To>
void convert_values(StridedValues in, const Tensor& out) {
  // A transposed matrix is read a few of its rows at a time.
  const int64_t width = in.col_stride == 1 ? out.cols : 8;
  for (int64_t first = 0; first < out.cols; first += width) {
    const int64_t count = std::min(width, out.cols - first);
    for (int64_t row = 0; row < out.rows; ++row) {
      const char* from = in.data + (row * in.row_stride + first * in.col_stride) * sizeof(From);
      To* to = out.row<To>(row) + first;
      for (int64_t i = 0; i < count; ++i, from += in.col_stride * sizeof(From)) {
        From value;
        std::memcpy(&value, from, sizeof value);
        const float sum = in.offset == 0 ? widen(value) : widen(value) + in.offset;  // keeps -0
        if constexpr (std::is_same_v<To, float>) {
          to[i] = sum;
        } else {
          to[i] = to_bf16(sum);
        }
      }
    }
  }
}

template <typename To>
void convert_from(std::string_view dtype, StridedValues in, const Tensor& out) {
  if (dtype == "F32") return convert_values<float, To>(in, out);
  if (dtype == "BF16") return convert_values<Bf16, To>(in, out);
  convert_values<Half, To>(in, out);
}

// Masks and tables that older versions of transformers saved, and that follow from config.json.
bool is_derived_buffer(std::string_view name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attention.bias") ||
         name.ends_with(".masked_bias") || name.ends_with("rotary_emb.inv_freq");
}

// transformers takes names without the prefix, and the output matrix under its usual name.
std::string whole_name(const std::string& name, const TensorNames& names) {
  if (name == "lm_head.weight" || name == names.output + ".weight") return names.output + ".weight";
  return name.starts_with(names.prefix) ? name : names.prefix + name;
}

std::vector<Path> find_weight_files(const Path& folder) {
  if (exists(symlink_status(folder / hf_weights_file))) return {folder / hf_weights_file};
  if (const Path index = folder / hf_index_file; exists(index)) {
    const std::string text = read_text_file(index, 100 << 20);
    std::vector<Path> paths;
    try {
      for (const std::string& name : parse_safetensors_index(text)) paths.push_back(folder / name);
    } catch (const InputError& error) {
      throw InputError("{}: {}; fetch it again", index.string(), error.what());
    }
    return paths;
  }
  if (!expand_glob(folder / "pytorch_model*.bin*").empty()) {
    throw InputError(
        "{}: has its weights only as pytorch_model.bin, a Python pickle, which triax does not "
        "read; load it in transformers and call save_pretrained, which writes {}",
        folder.string(), hf_weights_file);
  }
  throw InputError("{}: has no weights: neither {} nor {}", folder.string(), hf_weights_file,
                   hf_index_file);
}

}  // namespace

std::map<std::string, PlacedSafeTensor> tensors_in(const Path& path, std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs")) {
    throw InputError("{}: is a Git LFS pointer, not the weights; run `git lfs pull` in its folder",
                     path.string());
  }
  try {
    return parse_safetensors_header(bytes, std::ssize(bytes));
  } catch (const InputError& error) {
    throw InputError("{}: {}; fetch it again", path.string(), error.what());
  }
}

HfWeights::HfWeights(Path folder, ModelConfig& model)
    : folder_(std::move(folder)), paths_(find_weight_files(folder_)) {
  StoredByName found = open_files(find_family(model.family).tensors);
  if (model.tie_embeddings) resolve_tie(model, found);
  match(hf_tensors(model), std::move(found), hf_config_file);
}

HfWeights::HfWeights(const Path& file, const std::vector<HfTensor>& tensors,
                     const std::string& settings_file)
    : folder_(file.parent_path()), paths_{file} {
  match(tensors, open_files({.prefix = ""}), settings_file);
}

void HfWeights::match(const std::vector<HfTensor>& tensors, StoredByName found,
                      const std::string& settings_file) {
  for (const HfTensor& tensor : tensors) {
    const auto entry = found.extract(tensor.name);
    if (!entry) {
      throw InputError("{}: the weights lack the tensor \"{}\", which {} calls for",
                       folder_.string(), tensor.name, settings_file);
    }
    const Stored& stored = entry.mapped();
    if (stored.shape != tensor.shape()) {
      throw InputError("{}: the tensor \"{}\" has the shape [{}], where {} calls for [{}]",
                       paths_[stored.file].string(), stored.name, fmt::join(stored.shape, ", "),
                       settings_file, fmt::join(tensor.shape(), ", "));
    }
    if (stored.dtype != "F32" && stored.dtype != "F16" && stored.dtype != "BF16") {
      throw InputError("{}: the tensor \"{}\" is {}; triax reads F32, F16 and BF16",
                       paths_[stored.file].string(), stored.name, stored.dtype);
    }
    for (int64_t first = 0; const Range run : tensor.runs) {
      parts_[tensor.parameter].push_back({tensor, stored, run, first});
      first += run.size();
    }
  }
  if (!found.empty()) {
    const Stored& stored = found.begin()->second;
    throw InputError("{}: the tensor \"{}\" is no part of the language model that {} describes",
                     paths_[stored.file].string(), stored.name, settings_file);
  }
}

HfWeights::StoredByName HfWeights::open_files(const TensorNames& names) {
  StoredByName found;
  files_.reserve(paths_.size());
  for (const Path& path : paths_) {
    const MappedFile& file = files_.emplace_back(path);
    for (const auto& [name, tensor] : tensors_in(path, file.bytes())) {
      if (is_derived_buffer(name)) continue;
      if (!found.emplace(whole_name(name, names), Stored{tensor, files_.size() - 1}).second) {
        throw InputError("{}: the tensor \"{}\" is in the weights twice", path.string(), name);
      }
    }
  }
  return found;
}

std::string_view HfWeights::bytes_of(const Stored& stored) const {
  return files_[stored.file].bytes().substr(stored.bytes.begin, stored.bytes.size());
}

void HfWeights::resolve_tie(ModelConfig& model, StoredByName& found) const {
  const auto output = found.find(find_family(model.family).tensors.output + ".weight");
  if (output == found.end()) return;
  const Stored& table = found.emplace(hf_tensors(model).front().name, output->second).first->second;
  model.tie_embeddings =
      table.dtype == output->second.dtype && bytes_of(table) == bytes_of(output->second);
  if (model.tie_embeddings) found.erase(output);
  for (const MappedFile& file : files_) file.release_pages();
}

void HfWeights::load(std::span<const TensorSlice> slices, runtime::Stream& stream,
                     const Heartbeat& heartbeat) const {
  for (const TensorSlice& slice : slices) {
    const auto parts = parts_.find(slice.name);
    if (parts == parts_.end()) throw InputError("{}: has no \"{}\"", folder_.string(), slice.name);
    if (!check_slice(slice, parts->second.front().tensor.whole, folder_)) continue;
    for (const Part& part : parts->second) copy(part, slice, stream, heartbeat);
  }
}

void HfWeights::copy(const Part& part, const TensorSlice& slice, runtime::Stream& stream,
                     const Heartbeat& heartbeat) const {
  const Range rows = intersect(part.rows, slice.region.rows);
  const Range cols = slice.region.cols;
  const bool transposed = part.tensor.form == HfTensor::Form::transposed;
  const int64_t row_stride = transposed ? 1 : slice.cols;
  const int64_t col_stride = transposed ? part.tensor.rows() : 1;
  const std::string& dtype = part.stored.dtype;
  const bool to_fp32 = slice.values.dtype == DType::fp32;
  const bool as_stored = !transposed && part.tensor.offset == 0 && cols.size() == slice.cols &&
                         dtype == (to_fp32 ? "F32" : "BF16");

  const int64_t band_rows = std::max<int64_t>(16, band_values / cols.size());
  std::vector<float> band(as_stored ? 0 : std::min(band_rows, rows.size()) * cols.size());
  const Tensor wanted = slice.values.reshape(slice.region.rows.size(), cols.size());
  int64_t resident = 0;
  for (int64_t row = rows.begin; row < rows.end; row += band_rows) {
    const int64_t count = std::min(band_rows, rows.end - row);
    const int64_t first =
        (row - part.rows.begin + part.first_stored) * row_stride + cols.begin * col_stride;
    const StridedValues in{bytes_of(part.stored).data() + first * (dtype == "F32" ? 4 : 2),
                           row_stride, col_stride, part.tensor.offset};
    if (!as_stored) {
      (to_fp32 ? convert_from<float>
               : convert_from<Bf16>)(dtype, in,
                                     Tensor::dense(band.data(), wanted.dtype, count, cols.size()));
    }
    stream.upload(as_stored ? static_cast<const void*>(in.data) : band.data(),
                  wanted.slice_rows(row - slice.region.rows.begin, count));
    heartbeat();
    // Every band of a transposed matrix reads the same pages.
    resident += transposed ? 0 : count * slice.cols;
    if (resident >= resident_values || row + count == rows.end) {
      files_[part.stored.file].release_pages();
      resident = 0;
    }
  }
}

}  // namespace triax::model
