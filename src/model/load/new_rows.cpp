#include "model/load/new_rows.h"

#include <algorithm>
#include <vector>

namespace triax::model {
namespace {

int64_t stored_rows(const TensorSlice& slice, const ModelConfig& stored) {
  if (slice.name == "embedding.positions") return stored.max_positions;
  return slice.name == "embedding.tokens" || slice.name == "output.weight" ? stored.vocab
                                                                           : slice.rows;
}

// Tables are split only by rows, so `table` has all of its columns.
std::vector<float> mean_row(const StoredModel& model, TensorSlice table,
                            const Heartbeat& heartbeat) {
  const int64_t rows = table.rows = stored_rows(table, model.config);
  const int64_t band_rows = ceil_div(1 << 20, table.cols);
  std::vector<float> band(band_rows * table.cols);
  std::vector<double> sums(table.cols);
  PlainMemoryStream stream;
  for (int64_t first = 0; first < rows; first += band_rows) {
    table.region.rows = intersect({first, first + band_rows}, {0, rows});
    table.values = Tensor::dense(band.data(), DType::fp32, table.region.rows.size(), table.cols);
    model.load_alone({&table, 1}, stream, heartbeat);
    for (int64_t i = 0; i < table.values.size(); ++i) sums[i % table.cols] += band[i];
  }
  for (double& sum : sums) sum /= static_cast<double>(rows);
  return {sums.begin(), sums.end()};
}

}  // namespace

void load_with_new_rows(const StoredModel& model, runtime::Group& world,
                        std::span<const TensorSlice> slices, runtime::Stream& stream,
                        double stall_seconds) {
  std::vector<TensorSlice> old_parts;
  std::vector<TensorSlice> new_parts;
  for (const TensorSlice& slice : slices) {
    TensorSlice old = slice;
    old.rows = stored_rows(slice, model.config);
    old.region.rows = intersect(slice.region.rows, {0, old.rows});
    old.values.rows = old.region.rows.size();
    if (old.values.rows > 0) old_parts.push_back(old);
    if (old.values.rows == slice.values.rows) continue;
    new_parts.emplace_back(slice).values =
        slice.values.slice_rows(old.values.rows, slice.values.rows - old.values.rows);
  }
  model.load(world, old_parts, stream, stall_seconds);
  DiskJob(world, stall_seconds, [model, new_parts, &stream](const Heartbeat& heartbeat) {
    for (const TensorSlice& part : new_parts) {
      const std::vector<float> mean = mean_row(model, part, heartbeat);
      for (int64_t row = 0; row < part.values.rows; ++row)
        stream.upload(mean.data(), part.values.slice_rows(row, 1));
    }
    return std::string();
  }).wait();
}

}  // namespace triax::model
