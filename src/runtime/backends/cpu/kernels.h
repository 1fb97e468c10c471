// The vector kernels, compiled once for each instruction set. Each runs on the calling thread, and
// its result for an element does not depend on how the caller cuts up the work.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "runtime/backends/cpu/memory.h"
#include "runtime/device/operations.h"

namespace triax::runtime::cpu {

// The most floats in a vector. Every instruction set's count divides it.
constexpr int64_t widest_vector = 16;

// Products with at most this many rows are bound by reading b, and read it without packing.
constexpr int64_t few_rows = 8;

// A part of an elementwise operation.
struct Block {
  Range rows;
  Range cols;
};

// The given rows and columns of a matrix after any transposition, as they are stored.
inline Tensor stored_block(const Tensor& matrix, bool transposed, Range rows, Range cols) {
  if (transposed) std::swap(rows, cols);
  return matrix.slice_rows(rows.begin, rows.size()).slice_cols(cols.begin, cols.size());
}

// The product that gives a block of the result.
inline Matmul restricted(Matmul op, Block block) {
  const Range depth{0, op.depth()};
  op.a = stored_block(op.a, op.transpose_a, block.rows, depth);
  op.b = stored_block(op.b, op.transpose_b, depth, block.cols);
  op.out = stored_block(op.out, false, block.rows, block.cols);
  if (op.bias) op.bias = op.bias.slice_cols(block.cols.begin, block.cols.size());
  if (op.b_scales) op.b_scales = op.b_scales.slice_rows(block.cols.begin, block.cols.size());
  return op;
}

// Attention's scores before scaling, with a key in each row and a query in each column, so that a
// softmax runs down the lanes. Each pointer has a value for every column.
struct ScoreTile {
  Tensor scores;  // fp32, replaced by the weights; the columns are a multiple of widest_vector
  float scale = 1;
  float cap = 0;        // of the SoftCap that the unscaled scores have had, if any
  int32_t key = 0;      // the index of row 0
  bool masked = false;  // whether any query misses any of these keys
  const int32_t* first_key = nullptr;
  const int32_t* last_key = nullptr;
};

// A softmax over the tiles so far.
struct RunningSoftmax {
  float* largest = nullptr;  // score; starts at the lowest finite float
  float* sum = nullptr;      // of the weights, which are relative to `largest`
  float* factor = nullptr;   // scratch
  Tensor out;                // fp32, [head_size, queries]: the weighted values
};

struct SoftmaxGradient {
  const float* log_sum = nullptr;
  const float* mean = nullptr;  // of d_weights under the softmax, which is d_out · out
  Tensor d_weights;             // fp32, replaced by the gradient of the scores
};

// The sizes of the int16 panels that int16_panels-inl.h describes.
constexpr int64_t panel_width = 16;
constexpr int64_t depth_unit = 8;       // to which the depth is padded
constexpr int64_t hadamard_depth = 16;  // the values that are mixed before they are rounded to int8

constexpr int64_t words_in_panel(int64_t depth) {
  return (2 + round_up(depth, depth_unit) / 2) * panel_width;
}

// A product of two runs of panels.
struct PanelProduct {
  const int32_t* left;
  const int32_t* right;
  int64_t depth;  // at most scaled_depth
  Tensor out;     // fp32, with room up to whole panels
  bool accumulate = false;
};

struct IntegerKernels {
  // fp32 values are first rounded to bf16. The depth is at most scaled_depth.
  void (*quantize)(const Tensor& in, bool depth_runs_down, int32_t* panels);
  void (*multiply_panels)(const PanelProduct&);
  void (*multiply)(const Matmul&, Scratch&);  // for a bf16 `a`, and a depth above 0
  // Null without VNNI. For bf16 operands, and a depth that hadamard_depth divides.
  void (*multiply_in_int8)(const Matmul&, Scratch&);
};

struct Kernels {
  int64_t tile_queries;  // of fp32 attention: whole microtiles

  // These three convert between fp32 and bf16 where the types differ.
  void (*copy)(const Tensor& in, const Tensor& out);
  void (*transpose)(const Tensor& in, const Tensor& out);  // sizes are multiples of 4
  void (*add_to)(const Tensor& in, const Tensor& out);     // fp32 out +=; its stride may be 0

  void (*sum)(const Sum&, Block);
  void (*scaled_sum)(const ScaledSum&, Block);
  void (*activation)(const Activation&, Block);
  void (*activation_backward)(const ActivationBackward&, Block);
  void (*soft_cap)(const SoftCap&, Block);
  void (*rotary)(const Rotary&, Range rows);
  void (*add_branch)(const AddBranch&, Block);
  void (*adamw)(const AdamW&, Range cols);

  void (*norm)(const Norm&, Range rows);
  // Adds these rows' d_gain and d_bias to `sums`, fp32 [2, cols].
  void (*norm_backward)(const NormBackward&, Range rows, const Tensor& sums);
  void (*mix_rows)(const MixRows&, Range rows);
  void (*mix_rows_backward)(const MixRowsBackward&, Range rows);
  void (*loss_statistics)(const LossStatistics&, Range rows);
  void (*loss)(const Loss&, Range rows);
  void (*arg_max)(const ArgMax&, Range rows);
  double (*sum_of_squares)(const float* values, int64_t count);

  void (*multiply)(const Matmul&, Scratch& panels);  // into fp32
  // Packs nothing: for fp32 operands in the cache, with b not transposed, no bias, and columns that
  // are a multiple of widest_vector.
  void (*multiply_tiles)(const Matmul&);

  // Makes the tile's weights, and rescales what came before to match them.
  void (*softmax_tile)(ScoreTile, RunningSoftmax);
  void (*softmax_tile_backward)(ScoreTile, SoftmaxGradient);
  // Multiplies each column of an fp32 tile by its factor.
  void (*scale_columns)(const Tensor& tile, const float* factors);
  // out[i] = row i of a · row i of b
  void (*dot_rows)(const Tensor& a, const Tensor& b, float* out);
  // Attention of one query and head over all rows of k and v, whatever the masks. `scratch` holds a
  // float for each key and each column. Returns the log_sum.
  float (*attend_one)(const Attention&, float* scratch);
};

struct KernelSet {
  std::string_view name;
  const Kernels* kernels;
  const IntegerKernels* integer;    // null without vectors
  bool is_faster_in_int16 = false;  // than in fp32
};

// The instruction sets that this processor runs, best first.
std::vector<KernelSet> runnable_kernels();

}  // namespace triax::runtime::cpu
