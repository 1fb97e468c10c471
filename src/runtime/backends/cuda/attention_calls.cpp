#include "runtime/backends/cuda/attention_calls.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/backends/cuda/kernels/kernels.h"

namespace triax::runtime::cuda {
namespace {

bool is_aligned(const Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data) % 16 == 0 &&
         tensor.stride * size_of(tensor.dtype) % 16 == 0;
}

std::string objection_to(const AttentionBackward& op) {
  const Attention& forward = op.forward;
  const Tensor matrices[] = {forward.q, forward.k, forward.v, forward.out,
                             op.d_out,  op.d_q,    op.d_k,    op.d_v};
  if (forward.cap > 0) return "the scores are capped";
  if (forward.head_size % 8 != 0 || !std::ranges::all_of(matrices, is_aligned)) {
    return "the head size is not a multiple of 8";
  }
  if (forward.documents.empty() && !(forward.log_sum.is_dense() && is_aligned(forward.log_sum))) {
    return "the sequence length is not a multiple of 4";
  }
  return {};
}

}  // namespace

AttentionCalls::AttentionCalls(const AttentionBackward& op, FusedAttention& cudnn,
                               const DeviceTuning& tuning)
    : op_(op),
      group_(op.forward.heads() / op.forward.kv_heads()),
      bytes_per_score_(op.d_out ? tuning.scratch_per_score : 0),
      most_workspace_(tuning.attention_workspace(
          {op.forward.queries(), op.forward.log_sum.rows, op.forward.head_size})),
      starts_(op.forward.documents.begin(), op.forward.documents.end()),
      objection_(objection_to(op)) {
  const Attention& forward = op.forward;
  for (int64_t index = 0; index < forward.sequences && forward.documents.empty(); ++index) {
    starts_.push_back(index * forward.queries());
  }
  starts_.push_back(forward.q.rows);
  // Documents go in runs whose sizes are powers of two, so that few plans serve all batches.
  for (Range left{0, std::ssize(starts_) - 1}; !left.empty();) {
    const auto run =
        static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(left.size(), most_documents)));
    const int64_t end = forward.documents.empty() ? left.end : left.begin + run;
    add({{std::exchange(left.begin, end), end}, {0, forward.heads()}}, cudnn);
  }
}

void AttentionCalls::add(AttentionPart part, FusedAttention& cudnn) {
  if (!objection_.empty()) return;
  if (fits(call_of(part), cudnn, part)) return parts_.push_back(part);
  if (!objection_.empty()) return;
  if (part.units.size() == 1 && part.heads.size() == 1) {
    objection_ = "cuDNN wants more workspace for one head than triax has set aside";
    return;
  }
  AttentionPart second = part;
  if (part.units.size() > 1) {
    second.units.begin += part.units.size() / 2;
    part.units.end = second.units.begin;
  } else {
    const int64_t kv_heads = part.heads.size() / group_;
    second.heads.begin += kv_heads > 1 ? kv_heads / 2 * group_ : part.heads.size() / 2;
    part.heads.end = second.heads.begin;
  }
  add(part, cudnn);
  add(second, cudnn);
}

// A plan takes a second or two, so none is made for a call that is sure to be too large.
bool AttentionCalls::fits(const FusedCall& call, FusedAttention& cudnn, AttentionPart& part) {
  const int64_t scores = call.sequences * call.heads() * call.length * call.length;
  if (bytes_per_score_ * scores > most_workspace_) return false;
  const FusedAttention::Offer offer = cudnn.plan(call);
  if (!offer.objection.empty()) {
    objection_ = "cuDNN says: " + offer.objection.substr(0, offer.objection.find('\n'));
  }
  part.workspace_bytes = offer.workspace_bytes;
  return objection_.empty() && offer.workspace_bytes <= most_workspace_;
}

FusedCall AttentionCalls::call_of(const AttentionPart& part) const {
  const Attention& forward = op_.forward;
  const Range units = part.units;
  const Range rows{starts_[units.begin], starts_[units.end]};
  const auto block = [&](const Tensor& all, Range heads) {
    return all.slice_rows(rows.begin, rows.size())
        .slice_cols(heads.begin * forward.head_size, heads.size() * forward.head_size);
  };
  const Range kv_heads{part.heads.begin / group_, ceil_div(part.heads.end, group_)};
  FusedCall call{.operands = {block(forward.q, part.heads), block(forward.k, kv_heads),
                              block(forward.v, kv_heads), block(forward.out, part.heads),
                              Tensor::dense(nullptr, DType::fp32, rows.size(), part.heads.size())},
                 .sequences = units.size(),
                 .length = forward.queries(),
                 .head_size = forward.head_size,
                 .scalar = forward.scalar > 0 ? forward.scalar : forward.head_size,
                 .window = forward.window,
                 .is_ragged = !forward.documents.empty()};
  if (op_.d_out) {
    const Tensor staged = Tensor::dense(nullptr, DType::bf16, rows.size(), forward.head_size);
    call.operands.insert(call.operands.end(),
                         {block(op_.d_out, part.heads), block(op_.d_q, part.heads),
                          shares_keys(part) ? staged : block(op_.d_k, kv_heads),
                          shares_keys(part) ? staged : block(op_.d_v, kv_heads)});
  }
  if (!call.is_ragged) {
    if (call.window >= call.length) call.window = 0;
    call.operands[FusedCall::log_sum] = forward.log_sum.slice_rows(
        units.begin * forward.heads() + part.heads.begin, units.size() * part.heads.size());
    return call;
  }
  int64_t longest = 128;
  for (int64_t unit = units.begin; unit < units.end; ++unit)
    longest = std::max(longest, starts_[unit + 1] - starts_[unit]);
  call.length = std::min(static_cast<int64_t>(std::bit_ceil<uint64_t>(longest)),
                         round_up(forward.queries(), 128));
  if (call.window >= call.length) call.window = 0;
  call.lengths = Tensor::dense(nullptr, DType::int32, 1, call.sequences);
  call.offsets = Tensor::dense(nullptr, DType::int32, std::ssize(call.operands),
                               2 * round_up(call.sequences + 1, 2));
  return call;
}

}  // namespace triax::runtime::cuda
