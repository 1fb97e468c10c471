// triax's own CUDA kernels. Each function queues an operation on a stream and returns.
//
// No kernel uses atomics, and the order of every sum depends only on the shapes, so runs repeat.
#pragma once

#include <cuda_runtime_api.h>

#include <set>
#include <string>

#include "runtime/backends/cuda/scratch.h"
#include "runtime/device/operations.h"

namespace triax::runtime::cuda {

constexpr int64_t most_head_size = 256;
constexpr int64_t most_sum_terms = 64;

// The stream that kernels are launched on, its working memory, and its notes of slow paths.
struct Queue {
  cudaStream_t stream;
  Scratch& scratch;
  std::set<std::string>& notes;
};

// elementwise.cu
void enqueue(const Zero& op, const Queue& queue);
void enqueue(const Copy& op, const Queue& queue);
void enqueue(const Sum& op, const Queue& queue);
void enqueue(const ScaledSum& op, const Queue& queue);
void enqueue(const Activation& op, const Queue& queue);
void enqueue(const ActivationBackward& op, const Queue& queue);
void enqueue(const SoftCap& op, const Queue& queue);
void enqueue(const Rotary& op, const Queue& queue);
void enqueue(const AddBranch& op, const Queue& queue);
void enqueue(const Embedding& op, const Queue& queue);
void enqueue(const AdamW& op, const Queue& queue);

// reductions.cu
void enqueue(const Norm& op, const Queue& queue);
void enqueue(const NormBackward& op, const Queue& queue);
void enqueue(const SumRows& op, const Queue& queue);
void enqueue_with_bias(const ActivationBackward& op, const Queue& queue);
void enqueue(const SumOfSquares& op, const Queue& queue);
void enqueue(const EmbeddingBackward& op, const Queue& queue);

// experts.cu
void enqueue(const Route& op, const Queue& queue);
void enqueue(const RouteBackward& op, const Queue& queue);
void enqueue(const MixRows& op, const Queue& queue);
void enqueue(const MixRowsBackward& op, const Queue& queue);

// logits.cu
void enqueue(const LossStatistics& op, const Queue& queue);
void enqueue(const Loss& op, const Queue& queue);
void enqueue(const ArgMax& op, const Queue& queue);

// attention.cu
void enqueue(const Attention& op, const Queue& queue);
void enqueue(const AttentionBackward& op, const Queue& queue);

// documents.cu
constexpr int64_t most_documents = 256;  // in one call, since their starts are a kernel's arguments

// Fills a FusedCall's lengths and offsets.
struct DocumentOffsets {
  int64_t starts[most_documents + 1];  // as rows, and then the end
  int64_t strides[9];                  // of the operands
  Tensor lengths;
  Tensor offsets;
};

// Copies some heads' part of an Attention's log_sum into [rows, heads], or back.
struct LogSumsByRow {
  Tensor log_sum;
  Tensor by_row;
  int64_t heads;  // of the whole
  int64_t first_row;
  int64_t first_head;
  bool gathers;
};

void enqueue(const DocumentOffsets& op, const Queue& queue);
void enqueue(const LogSumsByRow& op, const Queue& queue);

}  // namespace triax::runtime::cuda
