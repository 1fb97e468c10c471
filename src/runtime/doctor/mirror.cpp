#include "runtime/doctor/mirror.h"

#include <vector>

#include "base/error.h"

namespace triax::runtime {
namespace {

using Views = std::vector<Tensor*>;

Views views_of(Zero& op) { return {&op.out}; }
Views views_of(Copy& op) { return {&op.in, &op.out}; }
Views views_of(Sum& op) { return {&op.out}; }  // its terms are not its own
Views views_of(Matmul& op) { return {&op.a, &op.b, &op.out, &op.bias}; }
Views views_of(SumRows& op) { return {&op.in, &op.out}; }
Views views_of(Norm& op) { return {&op.in, &op.gain, &op.bias, &op.out, &op.statistics}; }
Views views_of(NormBackward& op) {
  return {&op.in,         &op.gain, &op.statistics, &op.d_out,
          &op.d_residual, &op.d_in, &op.d_gain,     &op.d_bias};
}
Views views_of(Activation& op) { return {&op.in, &op.out}; }
Views views_of(ActivationBackward& op) { return {&op.in, &op.d_out, &op.d_in}; }
Views views_of(SwiGlu& op) { return {&op.gate, &op.up, &op.out}; }
Views views_of(SwiGluBackward& op) { return {&op.gate, &op.up, &op.d_out, &op.d_gate, &op.d_up}; }
Views views_of(Rotary& op) { return {&op.values, &op.positions}; }
Views views_of(AddBranch& op) { return {&op.branch, &op.bias, &op.residual, &op.out}; }
Views views_of(Attention& op) {
  return {&op.q, &op.k, &op.v, &op.out, &op.log_sum, &op.first_key, &op.last_key, &op.last_query};
}
Views views_of(AttentionBackward& op) {
  Views views = views_of(op.forward);
  views.insert(views.end(), {&op.d_out, &op.d_q, &op.d_k, &op.d_v});
  return views;
}
Views views_of(Embedding& op) { return {&op.ids, &op.table, &op.out}; }
Views views_of(EmbeddingBackward& op) { return {&op.ids, &op.d_out, &op.d_table}; }
Views views_of(LossStatistics& op) { return {&op.logits, &op.targets, &op.statistics}; }
Views views_of(Loss& op) {
  return {&op.logits, &op.targets, &op.statistics, &op.losses, &op.d_logits};
}
Views views_of(ArgMax& op) { return {&op.in, &op.out}; }
Views views_of(SumOfSquares& op) { return {&op.in, &op.out}; }
Views views_of(AdamW& op) {
  return {&op.gradient, &op.master, &op.moment1, &op.moment2, &op.rounded};
}

// An entry's bytes on the host and on the device.
struct Mirrored {
  std::byte* host;
  Memory memory;
  Tensor whole;
};

void move_to_device(Tensor& view, const std::vector<Mirrored>& copies) {
  if (!view) return;
  for (const Mirrored& copy : copies) {
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(view.data) - reinterpret_cast<uintptr_t>(copy.host);
    if (offset >= copy.whole.bytes()) continue;
    view.data = copy.whole.data + offset;
    return;
  }
  ensure(false, "a mirrored operation uses only its own operands");
}

}  // namespace

std::vector<Tensor> tensors_of(Operation operation) {
  std::vector<Tensor> tensors;
  if (const Sum* sum = std::get_if<Sum>(&operation)) {
    tensors.assign(sum->terms.begin(), sum->terms.end());
  }
  for (const Tensor* view : std::visit([](auto& op) { return views_of(op); }, operation)) {
    tensors.push_back(*view);
  }
  return tensors;
}

void run_mirrored(const Operation& operation, Operands& operands, Device& device, Stream& stream) {
  std::vector<Mirrored> copies;
  for (Operands::Entry& entry : operands.entries()) {
    const int64_t bytes = std::ssize(entry.bytes);
    const Memory memory = device.allocate(bytes);
    const DType dtype = entry.view.dtype;
    copies.push_back({entry.bytes.data(), memory,
                      Tensor::dense(memory.get(), dtype, 1, bytes / size_of(dtype))});
    stream.upload(entry.bytes.data(), copies.back().whole);
  }

  Operation moved = operation;
  Views views = std::visit([](auto& op) { return views_of(op); }, moved);
  std::vector<Tensor> terms;
  if (Sum* sum = std::get_if<Sum>(&moved)) {
    terms.assign(sum->terms.begin(), sum->terms.end());
    sum->terms = terms;
    for (Tensor& term : terms) views.push_back(&term);
  }
  for (Tensor* view : views) move_to_device(*view, copies);

  stream.run(moved);
  for (const Mirrored& copy : copies) stream.download(copy.whole, copy.host);
}

}  // namespace triax::runtime
