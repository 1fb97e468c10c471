#include "model/load/adapters.h"

#include <algorithm>

#include "base/hash.h"
#include "model/checkpoint/folder.h"
#include "model/hf/lora.h"

namespace triax::model {
namespace {

constexpr int64_t merged_band_values = 1 << 20;

class AdapterMerger {
 public:
  AdapterMerger(const StoredAdapter& adapter, const ModelConfig& model, const Heartbeat& heartbeat)
      : adapter_(adapter), model_(model), heartbeat_(heartbeat) {}

  void load(std::span<const TensorSlice> slices, runtime::Stream& stream) const {
    std::vector<TensorSlice> plain;
    for (const TensorSlice& slice : slices) {
      const auto adapts = [&](const LoraConfig::Target& target) { return is_of(slice, target); };
      if (std::ranges::none_of(adapter_.config.targets, adapts)) {
        plain.push_back(slice);
        continue;
      }
      const auto [rows, cols] = slice.region;
      const int64_t band = ceil_div(merged_band_values, cols.size());
      for (int64_t row = rows.begin; row < rows.end; row += band) {
        const Range part = intersect(rows, {row, row + band});
        upload(merged(slice, {part, cols}), slice.values.slice_rows(row - rows.begin, part.size()),
               stream);
      }
    }
    if (!plain.empty()) adapter_.load_base(plain, stream, heartbeat_);
  }

 private:
  static bool is_of(const TensorSlice& slice, const LoraConfig::Target& target) {
    return slice.name.ends_with(target.layer + ".weight");
  }

  static void upload(const std::vector<float>& values, const Tensor& out, runtime::Stream& stream) {
    if (out.dtype == DType::fp32) return stream.upload(values.data(), out);
    std::vector<Bf16> rounded(values.size());
    std::ranges::transform(values, rounded.begin(), to_bf16);
    stream.upload(rounded.data(), out);
  }

  std::vector<float> merged(const TensorSlice& slice, const Region& region) const {
    const LoraConfig& lora = adapter_.config;
    const int64_t width = region.cols.size();
    const std::string layer = slice.name.substr(0, slice.name.rfind('.'));
    std::vector<float> values =
        read_region(adapter_.load_base, slice.name, {slice.rows, slice.cols}, region, heartbeat_);
    for (const LoraConfig::Target& target : lora.targets) {
      const AdapterPlace place = place_of(target, lora, model_);
      const Range rows = intersect(place.weight_rows, region.rows);
      if (!is_of(slice, target) || rows.empty()) continue;
      const int64_t shift = place.b_rows.begin - place.weight_rows.begin;
      const std::vector<float> a = read_region(adapter_.load, layer + ".lora_a", place.a_shape,
                                               {place.a_rows, region.cols}, heartbeat_);
      const std::vector<float> b =
          read_region(adapter_.load, layer + ".lora_b", place.b_shape,
                      {{rows.begin + shift, rows.end + shift}, {0, lora.rank}}, heartbeat_);
      for (int64_t i = 0; i < std::ssize(b); ++i) {
        const auto factor = static_cast<float>(lora.scale() * b[i]);
        float* out = &values[(rows.begin - region.rows.begin + i / lora.rank) * width];
        const float* in = &a[i % lora.rank * width];
#pragma omp simd
        for (int64_t col = 0; col < width; ++col) out[col] += factor * in[col];
      }
    }
    return values;
  }

  const StoredAdapter& adapter_;
  const ModelConfig& model_;
  const Heartbeat& heartbeat_;
};

}  // namespace

std::string base_checksum(const Checkpoint& base) {
  return hash_text(format_manifest(base.manifest()));
}

Checkpoint open_base(const Checkpoint& adapters, const std::string& checksum) {
  const Path folder = step_folder(base_folder(canonical(adapters.folder()).parent_path()), 0);
  if (std::error_code ignored; exists(folder, ignored)) {
    Checkpoint base = Checkpoint::open(folder);
    if (base_checksum(base) == checksum) return base;
  }
  throw InputError(
      "{}: holds only adapters, and {} lacks the frozen weights that they were trained on; copy "
      "the run's checkpoints/base along with a checkpoint",
      adapters.folder().string(), folder.parent_path().string());
}

void attach_adapter(StoredAdapter adapter, StoredModel& model) {
  model.load_alone = [adapter, config = model.config](std::span<const TensorSlice> slices,
                                                      runtime::Stream& stream,
                                                      const Heartbeat& heartbeat) {
    AdapterMerger(adapter, config, heartbeat).load(slices, stream);
  };
  model.adapter = std::move(adapter);
}

}  // namespace triax::model
