#include "model/hf/export.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/format.h"
#include "base/progress.h"
#include "base/publication.h"
#include "model/checkpoint/safetensors.h"
#include "model/hf/lora.h"

namespace triax::model {
namespace {

template <typename Value>
void transpose_values(const Tensor& in, const Tensor& out) {
  constexpr int64_t strip = 8;  // rows read side by side
  for (int64_t first = 0; first < in.rows; first += strip) {
    for (int64_t col = 0; col < in.cols; ++col) {
      for (int64_t row = first; row < std::min(first + strip, in.rows); ++row) {
        out.row<Value>(col)[row] = in.row<Value>(row)[col];
      }
    }
  }
}

std::string_view bytes_in(const Tensor& values) {
  return {reinterpret_cast<const char*>(values.data), static_cast<size_t>(values.bytes())};
}

// Each tensor goes whole into one file.
class WeightWriter {
 public:
  WeightWriter(const std::vector<HfTensor>& tensors, LoadAlone load, const ExportSettings& settings)
      : load_(std::move(load)), settings_(settings) {
    int64_t filled = 0;
    for (const HfTensor& tensor : tensors) {
      if (shards_.empty() || filled + size_of_tensor(tensor) > settings.shard_bytes) {
        shards_.emplace_back();
        filled = 0;
      }
      shards_.back().push_back(tensor);
      filled += size_of_tensor(tensor);
      bytes_ += size_of_tensor(tensor);
    }
  }

  int64_t bytes() const { return bytes_; }

  void write(const Path& folder, const std::string& sole_file) {
    ProgressBar bar("exporting", bytes_);
    if (shards_.size() == 1) return write_shard(folder / sole_file, shards_.front(), bar);
    std::map<std::string, std::string> file_by_tensor;
    for (size_t i = 0; i < shards_.size(); ++i) {
      const std::string name =
          fmt::format("model-{:05}-of-{:05}.safetensors", i + 1, shards_.size());
      write_shard(folder / name, shards_[i], bar);
      for (const HfTensor& tensor : shards_[i]) file_by_tensor[tensor.name] = name;
    }
    write_file(folder / hf_index_file, format_safetensors_index(file_by_tensor, bytes_));
  }

 private:
  int64_t size_of_tensor(const HfTensor& tensor) const {
    return tensor.rows() * tensor.whole.cols * size_of(settings_.dtype);
  }

  void write_shard(const Path& path, const std::vector<HfTensor>& tensors, ProgressBar& bar) {
    std::vector<SafeTensor> header;
    header.reserve(tensors.size());
    for (const HfTensor& tensor : tensors) {
      header.push_back(
          {tensor.name, settings_.dtype == DType::fp32 ? "F32" : "BF16", tensor.shape()});
    }
    AtomicFile file(path);
    file.write(format_safetensors_header(header, {{"format", "pt"}}));
    for (const HfTensor& tensor : tensors) {
      append_tensor(tensor, file);
      bar.update(done_ += size_of_tensor(tensor));
    }
    file.commit();
  }

  // By bands of the parameter's rows, the order in which a checkpoint is quick to read.
  void append_tensor(const HfTensor& tensor, AtomicFile& file) {
    const int64_t start = file.size();
    const int64_t all_rows = tensor.rows();
    const int64_t band_rows = std::max<int64_t>(1, settings_.band_values / tensor.whole.cols);
    int64_t rows_done = 0;
    for (const Range run : tensor.runs) {
      for (int64_t row = run.begin; row < run.end; row += band_rows) {
        const Tensor band = load_band(tensor, intersect(run, {row, row + band_rows}));
        if (tensor.form != HfTensor::Form::transposed) {
          file.write(bytes_in(band));
          continue;
        }
        const Tensor transposed = take(transposed_, band.cols, band.rows);
        (band.dtype == DType::fp32 ? transpose_values<float> : transpose_values<Bf16>)(band,
                                                                                       transposed);
        const int64_t together = band.rows == all_rows ? transposed.rows : 1;
        for (int64_t i = 0; i < transposed.rows; i += together) {
          file.write_at(start + (i * all_rows + rows_done) * size_of(band.dtype),
                        bytes_in(transposed.slice_rows(i, together)));
        }
        rows_done += band.rows;
      }
    }
  }

  // The offset comes off before any rounding.
  Tensor load_without_offset(const HfTensor& tensor, const TensorSlice& wanted) {
    std::vector<float> values(wanted.values.size());
    TensorSlice slice = wanted;
    slice.values =
        Tensor::dense(values.data(), DType::fp32, wanted.values.rows, wanted.values.cols);
    load_({&slice, 1}, stream_, settings_.heartbeat);
    for (size_t i = 0; i < values.size(); ++i) {
      if (settings_.dtype == DType::fp32) {
        wanted.values.row<float>(0)[i] = values[i] - tensor.offset;
      } else {
        wanted.values.row<Bf16>(0)[i] = to_bf16(values[i] - tensor.offset);
      }
    }
    return wanted.values;
  }

  Tensor take(std::vector<std::byte>& memory, int64_t rows, int64_t cols) const {
    memory.resize(std::max<size_t>(memory.size(), rows * cols * size_of(settings_.dtype)));
    return Tensor::dense(memory.data(), settings_.dtype, rows, cols);
  }

  Tensor load_band(const HfTensor& tensor, Range rows) {
    const auto [all_rows, cols] = tensor.whole;
    const TensorSlice slice{
        tensor.parameter, all_rows, cols, {rows, {0, cols}}, take(band_, rows.size(), cols)};
    if (tensor.offset != 0) return load_without_offset(tensor, slice);
    load_({&slice, 1}, stream_, settings_.heartbeat);
    return slice.values;
  }

  LoadAlone load_;
  ExportSettings settings_;
  std::vector<std::vector<HfTensor>> shards_;
  int64_t bytes_ = 0;
  int64_t done_ = 0;
  PlainMemoryStream stream_;
  std::vector<std::byte> band_;
  std::vector<std::byte> transposed_;
};

// The path to rename to, with links resolved and no trailing slash.
Path resolved_target(const Path& folder) {
  std::error_code error;
  Path target = weakly_canonical(absolute(folder, error), error);
  if (error) {
    throw InputError("\"{}\": {}; choose another output", folder.string(), error.message());
  }
  return target.has_filename() ? target : target.parent_path();
}

void require_vacant(const Path& folder, const Path& target) {
  std::error_code error;
  if (!exists(symlink_status(target, error))) return;
  if (!is_directory(target, error) || !is_empty(target, error)) {
    throw InputError("{}: already exists; remove it, or choose another output", folder.string());
  }
  if (equivalent(target, ".", error)) {
    throw InputError("{}: is the working folder, which an export cannot replace; name a new one",
                     folder.string());
  }
}

// A folder of weights and small files.
struct FolderPlan {
  Path subfolder;
  Companions files;
  WeightWriter weights;
  std::string weights_file;
};

FolderPlan plan_model(StoredModel model, const ExportSettings& settings, const Path& subfolder) {
  model.config.family = export_family(model.config).name;
  return {subfolder,
          format_hf_settings(model, settings.dtype),
          {hf_tensors(model.config), model.load_alone, settings},
          hf_weights_file};
}

int64_t write_folders(std::vector<FolderPlan> plans, const Path& folder) {
  const Path target = resolved_target(folder);
  if (!Publication::is_unfinished({target})) require_vacant(folder, target);
  Publication publication({target}, [&] { require_vacant(folder, target); });
  int64_t bytes = 0;
  for (const FolderPlan& plan : plans) bytes += plan.weights.bytes();
  std::error_code error;
  const auto free = space(target.parent_path(), error).available;
  if (!error && free > 0 && std::cmp_greater(bytes, free)) {
    throw Error("{}: the weights need {}, and the disk has {} free", folder.string(),
                format_bytes(bytes), format_bytes(free));
  }
  const Path partial = publication.open_folder();
  for (FolderPlan& plan : plans) {
    for (const auto& [name, text] : plan.files) {
      create_directories((partial / plan.subfolder / name).parent_path());
      write_file(partial / plan.subfolder / name, text);
    }
    plan.weights.write(partial / plan.subfolder, plan.weights_file);
  }
  publication.commit();
  return bytes;
}

}  // namespace

int64_t export_model(StoredModel model, const Path& folder, const ExportSettings& settings) {
  return write_folders({plan_model(std::move(model), settings, {})}, folder);
}

int64_t export_adapter(const StoredModel& model, const Path& folder,
                       const ExportSettings& settings) {
  if (!model.adapter) {
    throw InputError("{}: has no adapters; train with [lora], or leave out --format",
                     model.folder.string());
  }
  if (export_family(model.config).name != model.config.family) {
    throw InputError(
        "{}: is not a plain {} to transformers, so its adapters can only be merged; leave out "
        "--format",
        model.folder.string(), model.config.family);
  }
  const StoredAdapter& adapter = *model.adapter;
  std::vector<FolderPlan> plans;
  Path base = adapter.base_name;
  if (std::error_code ignored;
      base.empty() || (base.is_absolute() && !exists(base / hf_config_file, ignored))) {
    StoredModel frozen = model;
    frozen.load_alone = adapter.load_base;
    plans.push_back(plan_model(frozen, settings, peft_base_folder));
    base = resolved_target(folder) / peft_base_folder;
  }
  Companions files = format_hf_settings(model, settings.dtype);
  files.erase(hf_config_file);
  files[peft_config_file] = format_peft_config(adapter.config, model.config, base);
  ExportSettings unsharded = settings;
  unsharded.shard_bytes = INT64_MAX;
  plans.push_back({{},
                   files,
                   {peft_tensors(adapter.config, model.config), adapter.load, unsharded},
                   peft_weights_file});
  return write_folders(std::move(plans), folder);
}

}  // namespace triax::model
