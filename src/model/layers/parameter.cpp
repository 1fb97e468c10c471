#include "model/layers/parameter.h"

#include <algorithm>
#include <utility>

#include "base/random.h"

namespace triax::model {

Parameter::Parameter(ParameterSpec description, const runtime::Group& tensor_ranks)
    : spec(std::move(description)) {
  const auto own = [&](int64_t total, ParameterSpec::Split axis) {
    return spec.split == axis ? even_part(total, tensor_ranks.size(), tensor_ranks.rank())
                              : Range{0, total};
  };
  if (spec.segments.empty()) spec.segments = {spec.rows};
  const Range own_cols = own(spec.cols, ParameterSpec::Split::cols);
  int64_t first = 0;
  for (const int64_t segment_rows : spec.segments) {
    const Range own_rows = own(segment_rows, ParameterSpec::Split::rows);
    regions.push_back({{first + own_rows.begin, first + own_rows.end}, own_cols});
    rows += own_rows.size();
    first += segment_rows;
  }
  cols = own_cols.size();
}

std::vector<TensorSlice> Parameter::slices(Range local_rows, const Tensor& values) const {
  std::vector<TensorSlice> found;
  int64_t first = 0;  // the region's first local row
  for (const Region& region : regions) {
    const Range shared = intersect(local_rows, {first, first + region.rows.size()});
    const int64_t shift = region.rows.begin - first;
    first += region.rows.size();
    if (shared.empty()) continue;
    found.push_back({spec.name, spec.rows, spec.cols,
                     Region{{shared.begin + shift, shared.end + shift}, region.cols},
                     values.slice_rows(shared.begin - local_rows.begin, shared.size())});
  }
  return found;
}

void Parameter::initialise(uint64_t seed, Range local_rows, const Tensor& values,
                           runtime::Stream& stream) const {
  const uint64_t key = derive_key(derive_key(seed, "weights"), spec.name);
  const int64_t batch_rows = std::max<int64_t>(1, (int64_t{1} << 16) / cols);
  std::vector<float> batch(std::min(batch_rows, rows) * cols, spec.mean);
  for (const TensorSlice& slice : slices(local_rows, values)) {
    for (int64_t done = 0; done < slice.values.rows; done += batch_rows) {
      const int64_t count = std::min(batch_rows, slice.values.rows - done);
      for (int64_t row = 0; row < count && spec.deviation != 0; ++row) {
        const int64_t position =
            (slice.region.rows.begin + done + row) * spec.cols + slice.region.cols.begin;
        for (int64_t col = 0; col < cols; ++col) {
          batch[row * cols + col] = spec.mean + spec.deviation * random_normal(key, position + col);
        }
      }
      stream.upload(batch.data(), slice.values.slice_rows(done, count));
    }
  }
}

}  // namespace triax::model
