#include "model/checkpoint/stored_model.h"

namespace triax::model {

std::vector<float> read_region(const LoadAlone& load, const std::string& name, MatrixShape whole,
                               const Region& region, const Heartbeat& heartbeat) {
  const int64_t rows = region.rows.size();
  std::vector<float> values(rows * region.cols.size());
  const TensorSlice slice{name, whole.rows, whole.cols, region,
                          Tensor::dense(values.data(), DType::fp32, rows, region.cols.size())};
  PlainMemoryStream stream;
  load({&slice, 1}, stream, heartbeat);
  return values;
}

void load_together(const LoadAlone& load, runtime::Group& world,
                   std::span<const TensorSlice> slices, runtime::Stream& stream,
                   double stall_seconds) {
  DiskJob(world, stall_seconds, [load, slices, &stream](const Heartbeat& heartbeat) {
    load(slices, stream, heartbeat);
    return std::string();
  }).wait();
}

}  // namespace triax::model
