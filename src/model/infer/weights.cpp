#include "model/infer/weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <iterator>
#include <memory>

#include "runtime/comm/host.h"

namespace triax::model {
namespace {

constexpr int64_t values_at_once = 1 << 18;  // that are read for quantising

// A table of positions is small, and is added to the tokens' rows.
bool suits_int8(const ParameterSpec& spec) {
  return spec.role == Role::matrix ||
         (spec.role == Role::embedding && spec.name != "embedding.positions");
}

// Gives the scale.
float quantize_run(const float* values, int64_t count, int8_t* out) {
  int32_t largest = 0;  // as bits, among which NaN is the largest
#pragma omp simd reduction(max : largest)
  for (int64_t i = 0; i < count; ++i) {
    largest = std::max(largest, std::bit_cast<int32_t>(values[i]) & 0x7fffffff);
  }
  const float size = std::max(std::bit_cast<float>(largest), 0x1p-100F);
  const float inverse = 127 / size;
  // A sum with this has the nearest integer in its lowest bits.
  constexpr float shifter = 0x1.8p23F;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    out[i] = static_cast<int8_t>(std::bit_cast<int32_t>(values[i] * inverse + shifter));
  }
  return size / 127 + 0 * size;
}

// Calls `use` with the first of each block of local rows, and their fp32 values.
void read_blocks(const Parameter& parameter, const StoredModel& stored, runtime::Stream& stream,
                 const std::function<void(int64_t, const Tensor&)>& use) {
  const int64_t step = std::min(parameter.rows, ceil_div(values_at_once, parameter.cols));
  const auto buffer = std::make_unique_for_overwrite<float[]>(step * parameter.cols);
  for (int64_t row = 0; row < parameter.rows; row += step) {
    const int64_t rows = std::min(step, parameter.rows - row);
    const Tensor values = Tensor::dense(buffer.get(), DType::fp32, rows, parameter.cols);
    stored.load_alone(parameter.slices({row, row + rows}, values), stream, [] {});
    use(row, values);
  }
}

// A column's offset is its mean, and its factor the power of two above its largest deviation. Both
// come from the whole table, so that all tensor ranks agree. Under a cap on the logits, which a
// shift would change, the offset is 0.
void measure_columns(const Parameter& table, const StoredModel& stored, runtime::Stream& stream) {
  Parameter whole = table;
  whole.rows = table.spec.rows;
  whole.regions = {{{0, whole.rows}, {0, whole.cols}}};
  std::vector<float> sum(table.cols);
  std::vector<float> least(table.cols, INFINITY);
  std::vector<float> most(table.cols, -INFINITY);
  read_blocks(whole, stored, stream, [&](int64_t, const Tensor& block) {
    for (int64_t row = 0; row < block.rows; ++row) {
      const float* values = block.row<float>(row);
#pragma omp simd
      for (int64_t col = 0; col < block.cols; ++col) {
        sum[col] += values[col];
        least[col] = values[col] < least[col] ? values[col] : least[col];
        most[col] = values[col] > most[col] ? values[col] : most[col];
      }
    }
  });
  for (int64_t col = 0; col < table.cols; ++col) {
    const float mean =
        stored.config.ends.logit_cap > 0 ? 0 : sum[col] / static_cast<float>(whole.rows);
    const float deviation = std::max({0x1p-30F, most[col] - mean, mean - least[col]});
    table.columns.row<float>(0)[col] = std::exp2(std::ceil(std::log2(deviation)));
    table.columns.row<float>(1)[col] = mean;
  }
}

void standardize(const Tensor& block, const Tensor& columns) {
  for (int64_t row = 0; row < block.rows; ++row) {
    float* values = block.row<float>(row);
    const float* factors = columns.row<float>(0);
    const float* offsets = columns.row<float>(1);
#pragma omp simd
    for (int64_t col = 0; col < block.cols; ++col)
      values[col] = (values[col] - offsets[col]) / factors[col];
  }
}

void load_quantized(const Parameter& parameter, const StoredModel& stored,
                    runtime::Stream& stream) {
  if (parameter.columns) measure_columns(parameter, stored, stream);
  read_blocks(parameter, stored, stream, [&](int64_t row, const Tensor& block) {
    if (parameter.columns) standardize(block, parameter.columns);
    quantize_weights(block, parameter.weight.slice_rows(row, block.rows),
                     parameter.scales.slice_rows(row, block.rows));
  });
}

}  // namespace

void quantize_weights(const Tensor& values, const Tensor& out, const Tensor& scales) {
  for (int64_t row = 0; row < values.rows; ++row) {
    for (int64_t col = 0; col < values.cols; col += runtime::scaled_depth) {
      scales.row<float>(row)[col / runtime::scaled_depth] = quantize_run(
          values.row<float>(row) + col, std::min(runtime::scaled_depth, values.cols - col),
          out.row<int8_t>(row) + col);
    }
  }
}

InferenceWeights::InferenceWeights(std::span<Parameter* const> parameters, DType precision,
                                   runtime::Arena& arena) {
  const auto take = [&](DType dtype, int64_t rows, int64_t cols) {
    return *buffers_.emplace_back(arena.take(dtype, rows, cols));
  };
  for (const Parameter* parameter : parameters) {
    const auto [entry, is_new] = by_name_.try_emplace(parameter->spec.name, *parameter);
    if (!is_new) continue;
    Parameter& own = entry->second;
    own.weight =
        take(suits_int8(own.spec) ? precision : values_of(precision), own.padded_rows, own.cols)
            .slice_rows(0, own.rows);
    if (own.weight.dtype != DType::int8) continue;
    own.scales = take(DType::fp32, own.padded_rows, ceil_div(own.cols, runtime::scaled_depth))
                     .slice_rows(0, own.rows);
    if (own.spec.role == Role::embedding) own.columns = take(DType::fp32, 2, own.cols);
  }
}

void InferenceWeights::load(const StoredModel& stored, runtime::Group& world,
                            runtime::Stream& stream) const {
  std::vector<TensorSlice> slices;
  runtime::together(world, [&] {
    for (const auto& [name, parameter] : by_name_) {
      if (parameter.scales) {
        load_quantized(parameter, stored, stream);
      } else {
        std::ranges::move(parameter.slices({0, parameter.rows}, parameter.weight),
                          std::back_inserter(slices));
      }
    }
  });
  stored.load(world, slices, stream, default_stall_seconds);
  stream.synchronize();
  scale_output_norm();
}

// The output table's factors move into the norm before it, exactly. Its offsets are dropped, since
// they add the same to every logit.
void InferenceWeights::scale_output_norm() const {
  for (const auto& [name, vector] : by_name_) {
    if (!name.starts_with("output.norm.")) continue;
    const Tensor& columns =
        by_name_.at(by_name_.contains("output.weight") ? "output.weight" : "embedding.tokens")
            .columns;
    for (int64_t col = 0; col < columns.cols; ++col) {
      Bf16& value = *vector.weight.row<Bf16>(col);
      value = to_bf16(to_float(value) * columns.row<float>(0)[col]);
    }
  }
}

void InferenceWeights::lend_to(Parameter& parameter) const {
  const Parameter& own = by_name_.at(parameter.spec.name);
  parameter.weight = own.weight;
  parameter.scales = own.scales;
  parameter.columns = own.columns;
}

}  // namespace triax::model
