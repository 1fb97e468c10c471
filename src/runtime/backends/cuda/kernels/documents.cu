// What cuDNN's ragged layout needs beside the operands.
#include "runtime/backends/cuda/kernels/launch.cuh"

namespace triax::runtime::cuda {
namespace {

struct WriteOffsets : DocumentOffsets {
  __device__ void operator()() const {
    for (int64_t index = threadIdx.x; index <= lengths.cols; index += blockDim.x) {
      if (index < lengths.cols) {
        at<int32_t>(lengths, 0, index) = static_cast<int32_t>(starts[index + 1] - starts[index]);
      }
      for (int64_t operand = 0; operand < offsets.rows; ++operand) {
        reinterpret_cast<int64_t*>(&at<int32_t>(offsets, operand, 0))[index] =
            starts[index] * strides[operand];
      }
    }
  }
};

struct MoveLogSums : LogSumsByRow {
  __device__ void operator()() const {
    const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (index >= by_row.rows * by_row.cols) return;
    const int64_t row = index % by_row.rows;
    const int64_t head = index / by_row.rows;
    const int64_t sequence = (first_row + row) / log_sum.cols;
    float& usual =
        at<float>(log_sum, sequence * heads + first_head + head, (first_row + row) % log_sum.cols);
    float& ragged = at<float>(by_row, row, head);
    (gathers ? ragged : usual) = gathers ? usual : ragged;
  }
};

}  // namespace

void enqueue(const DocumentOffsets& op, const Queue& queue) {
  launch(WriteOffsets{op}, {1}, queue);
}

void enqueue(const LogSumsByRow& op, const Queue& queue) {
  launch(MoveLogSums{op}, {ceil_div(op.by_row.size(), most_threads)}, queue);
}

}  // namespace triax::runtime::cuda
