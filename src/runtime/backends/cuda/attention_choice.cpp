#include "runtime/backends/cuda/attention_choice.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace triax::runtime::cuda {
namespace {

bool suits_cudnn(std::initializer_list<Tensor> matrices) {
  return std::ranges::all_of(matrices, [](const Tensor& matrix) {
    return matrix.dtype == DType::bf16 && matrix.stride % 8 == 0 &&
           reinterpret_cast<uintptr_t>(matrix.data) % 16 == 0;
  });
}

// Whether cuDNN takes the operation. Each new shape costs a plan, so only those that training
// repeats go there. Whole rows of 16 bytes keep the parts of log_sum aligned.
bool is_plain(const Attention& op) {
  return !op.first_key && !op.last_key && !op.last_query && op.queries() == op.keys() &&
         op.queries() > 0 && op.queries() % 4 == 0 && op.head_size % 8 == 0 &&
         op.log_sum.is_dense() && reinterpret_cast<uintptr_t>(op.log_sum.data) % 16 == 0 &&
         suits_cudnn({op.q, op.k, op.v, op.out});
}

bool is_plain(const AttentionBackward& op) {
  return is_plain(op.forward) && suits_cudnn({op.d_out, op.d_q, op.d_k, op.d_v});
}

Attention forward_of(const Attention& op) { return op; }
Attention forward_of(const AttentionBackward& op) { return op.forward; }

// Half of an operation's sequences or, if it has only one, of its key heads.
struct Half {
  Half(const Attention& op, int index)
      : by_rows(op.sequences > 1),
        units(by_rows ? op.sequences : op.kv_heads()),
        range(even_part(units, 2, index)) {}

  Tensor of_rows(const Tensor& all) const {
    return all.slice_rows(all.rows / units * range.begin, all.rows / units * range.size());
  }
  Tensor of(const Tensor& all) const {
    if (by_rows) return of_rows(all);
    return all.slice_cols(all.cols / units * range.begin, all.cols / units * range.size());
  }
  Attention of(const Attention& op) const {
    return {.q = of(op.q),
            .k = of(op.k),
            .v = of(op.v),
            .out = of(op.out),
            .log_sum = of_rows(op.log_sum),
            .sequences = by_rows ? range.size() : 1,
            .head_size = op.head_size};
  }
  AttentionBackward of(const AttentionBackward& op) const {
    return {of(op.forward), of(op.d_out), of(op.d_q), of(op.d_k), of(op.d_v)};
  }

  bool by_rows;
  int64_t units;
  Range range;
};

}  // namespace

template <typename Pass>
void AttentionChoice::enqueue_plain(const Pass& op, const Queue& queue) {
  if (!fused_) fused_ = cudnn_->open(gpu_, queue.stream);
  const std::optional<int64_t> bytes = fused_->workspace_bytes(op);
  if (bytes && *bytes <= most_attention_workspace) {
    return fused_->run(op, queue.scratch.take(*bytes));
  }
  const Attention forward = forward_of(op);
  if (!bytes || forward.sequences * forward.kv_heads() == 1) return cuda::enqueue(op, queue);
  for (const int index : {0, 1}) enqueue_plain(Half(forward, index).of(op), queue);
}

void AttentionChoice::enqueue(const Attention& op, const Queue& queue) {
  if (cudnn_ != nullptr && is_plain(op)) return enqueue_plain(op, queue);
  cuda::enqueue(op, queue);
}

void AttentionChoice::enqueue(const AttentionBackward& op, const Queue& queue) {
  if (cudnn_ != nullptr && is_plain(op)) return enqueue_plain(op, queue);
  cuda::enqueue(op, queue);
}

}  // namespace triax::runtime::cuda
