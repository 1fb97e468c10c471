#include "runtime/backends/cuda/attention_choice.h"

#include <algorithm>

#include "runtime/backends/cuda/attention_calls.h"

namespace triax::runtime::cuda {
namespace {

// Each new shape costs a plan, so cuDNN gets only those that training repeats.
bool is_as_in_training(const Attention& op) {
  return op.q.dtype == DType::bf16 && (!op.first_key || !op.documents.empty()) && !op.last_key &&
         !op.last_query && op.queries() == op.keys() && op.queries() > 1;
}

// One part's call, with its tensors in the scratch.
struct StagedCall {
  // With no `scratch`, it only counts the bytes.
  StagedCall(const AttentionCalls& calls, const AttentionPart& part, std::byte* scratch)
      : call(calls.call_of(part)) {
    const auto place = [&](Tensor& tensor) {
      if (tensor || tensor.size() == 0) return;
      if (scratch != nullptr) tensor.data = scratch + bytes;
      bytes += round_up(tensor.bytes(), 256);
    };
    // These come first, since they last from part to part.
    if (call.is_backward() && calls.shares_keys(part)) {
      totals[0] = totals[1] =
          Tensor::dense(nullptr, DType::fp32, call.operands[0].rows, call.head_size);
    }
    std::ranges::for_each(totals, place);
    std::ranges::for_each(call.operands, place);
    place(call.lengths);
    place(call.offsets);
    if (scratch != nullptr) workspace = scratch + bytes;
    bytes += part.workspace_bytes;
  }

  FusedCall call;
  Tensor totals[2];  // of d_k and d_v, where parts share keys
  std::byte* workspace = nullptr;
  int64_t bytes = 0;
};

void write_offsets(const AttentionCalls& calls, Range documents, const FusedCall& call,
                   const Queue& queue) {
  DocumentOffsets op{.lengths = call.lengths, .offsets = call.offsets};
  for (int64_t i = 0; i <= call.sequences; ++i) {
    op.starts[i] = calls.start_of(documents.begin + i) - calls.start_of(documents.begin);
  }
  std::ranges::transform(call.operands, op.strides, &Tensor::stride);
  enqueue(op, queue);
}

// In fp32 and in the order of the heads. A key head's last part rounds the sums into place.
void add_key_gradients(const AttentionBackward& op, const AttentionCalls& calls,
                       const AttentionPart& part, const StagedCall& staged, const Queue& queue) {
  const int64_t size = op.forward.head_size;
  for (const int index : {0, 1}) {
    const Tensor& total = staged.totals[index];
    const Tensor& term = staged.call.operands[FusedCall::d_k + index];
    const Tensor result = (index == 0 ? op.d_k : op.d_v)
                              .slice_rows(calls.start_of(part.units.begin), term.rows)
                              .slice_cols(part.heads.begin / calls.group() * size, size);
    const Tensor terms[] = {total, term};
    if (part.heads.begin % calls.group() == 0) {
      enqueue(Copy{term, total}, queue);
    } else {
      enqueue(Sum{terms, part.heads.end % calls.group() == 0 ? result : total}, queue);
    }
  }
}

void run_part(const AttentionBackward& op, const AttentionCalls& calls, const AttentionPart& part,
              const StagedCall& staged, FusedAttention& cudnn, const Queue& queue) {
  const FusedCall& call = staged.call;
  const LogSumsByRow log_sums{.log_sum = op.forward.log_sum,
                              .by_row = call.operands[FusedCall::log_sum],
                              .heads = op.forward.heads(),
                              .first_row = calls.start_of(part.units.begin),
                              .first_head = part.heads.begin,
                              .gathers = call.is_backward()};
  if (call.is_ragged) write_offsets(calls, part.units, call, queue);
  if (call.is_ragged && log_sums.gathers) enqueue(log_sums, queue);
  cudnn.run(call, staged.workspace);
  if (call.is_ragged && !log_sums.gathers) enqueue(log_sums, queue);
  if (staged.totals[0]) add_key_gradients(op, calls, part, staged, queue);
}

}  // namespace

bool AttentionChoice::gives_to_cudnn(const AttentionBackward& op, const Queue& queue) {
  if (cudnn_ == nullptr || !is_as_in_training(op.forward)) return false;
  if (!fused_) fused_ = cudnn_->open(gpu_, queue.stream);
  const AttentionCalls calls(op, *fused_, tuning_);
  if (!calls.objection().empty()) {
    queue.notes.insert(std::string(op.d_out ? "attention's gradient" : "attention") +
                       (op.forward.first_key ? " under the document mask" : "") +
                       " runs on a much slower kernel, since " + calls.objection());
    return false;
  }
  int64_t bytes = 256;
  for (const AttentionPart& part : calls.parts())
    bytes = std::max(bytes, StagedCall(calls, part, nullptr).bytes);
  std::byte* const scratch = queue.scratch.take(bytes);
  for (const AttentionPart& part : calls.parts()) {
    run_part(op, calls, part, StagedCall(calls, part, scratch), *fused_, queue);
  }
  return true;
}

void AttentionChoice::enqueue(const Attention& op, const Queue& queue) {
  if (!gives_to_cudnn({.forward = op}, queue)) cuda::enqueue(op, queue);
}

void AttentionChoice::enqueue(const AttentionBackward& op, const Queue& queue) {
  if (!gives_to_cudnn(op, queue)) cuda::enqueue(op, queue);
}

}  // namespace triax::runtime::cuda
