#include "model/layers/parameter.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/random.h"

namespace triax::model {

Parameter::Parameter(ParameterSpec description, const runtime::Group& tensor_ranks,
                     int64_t row_unit)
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
  padded_rows = round_up(rows, row_unit);
}

Parameter::Parameter(ParameterSpec description, const runtime::Group& tensor_ranks,
                     const runtime::Group& expert_ranks)
    : Parameter(std::move(description), tensor_ranks) {
  spec.replicated_over = runtime::expert_replica_axes;
  const Range own = even_part(std::ssize(regions), expert_ranks.size(), expert_ranks.rank());
  regions = std::vector(regions.begin() + own.begin, regions.begin() + own.end);
  rows = padded_rows = rows / expert_ranks.size();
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
                           runtime::Stream& stream, int threads) const {
  const uint64_t key = derive_key(derive_key(seed, "weights"), spec.name);
  const int64_t thread_rows = std::max<int64_t>(1, (int64_t{1} << 16) / cols);
  const int64_t batch_rows = threads * thread_rows;
  std::vector<float> batch(std::min(batch_rows, rows) * cols, spec.mean);
  for (const TensorSlice& slice : slices(local_rows, values)) {
    for (int64_t done = 0; done < slice.values.rows; done += batch_rows) {
      const int64_t count = std::min(batch_rows, slice.values.rows - done);
      const auto draw_from = [&](int64_t first) {
        for (int64_t row = first; row < std::min(count, first + thread_rows); ++row) {
          const int64_t position =
              (slice.region.rows.begin + done + row) * spec.cols + slice.region.cols.begin;
          for (int64_t col = 0; col < cols; ++col) {
            batch[row * cols + col] =
                spec.mean + spec.deviation * random_normal(key, position + col);
          }
        }
      };
      if (spec.deviation != 0) {
        std::vector<std::jthread> helpers;
        for (int64_t first = thread_rows; first < count; first += thread_rows)
          helpers.emplace_back(draw_from, first);
        draw_from(0);
      }
      stream.upload(batch.data(), slice.values.slice_rows(done, count));
    }
  }
}

}  // namespace triax::model
