// One description per parameter drives initialisation, sharding, the optimizer and checkpoints.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/region.h"
#include "base/tensor.h"
#include "runtime/comm/mesh.h"

namespace triax::model {

// What a parameter is for. The optimizer chooses its update by this.
enum class Role {
  embedding,  // a table of tokens or positions, or the output matrix
  matrix,     // a linear layer's, inside a block
  router,     // the matrix that chooses experts
  gain,
  bias,
  adapter,  // of LoRA
};

// Names and shapes are those of the whole model. A linear layer's matrix is [outputs, inputs], and
// a vector is one column.
struct ParameterSpec {
  enum class Split { none, rows, cols };  // among tensor ranks
  // A tied matrix is used twice. Each use has its own gradient until the step ends.
  enum class Tie { none, original, copy };

  std::string name;
  Role role = Role::matrix;
  int64_t rows = 0;
  int64_t cols = 1;
  Split split = Split::none;
  // The row counts of a fused matrix's parts, each of which is split alone. Empty if not fused.
  std::vector<int64_t> segments;
  Tie tie = Tie::none;
  float mean = 0;  // of the normal distribution that initial values come from
  float deviation = 0;
  // The axes along which ranks apply the same values to different tokens, and so must sum their
  // gradients: the replica axes or an expert's, and perhaps the tensor axis.
  runtime::AxisSet replicated_over = runtime::replica_axes;

  // Those along which ZeRO cuts it.
  runtime::AxisSet replicas() const { return replicated_over.without(runtime::Axis::tensor); }
};

// One tensor rank's part of a parameter: regions of the whole, stacked row after row.
struct Parameter {
  Parameter(ParameterSpec description, const runtime::Group& tensor_ranks, int64_t row_unit = 1);
  // The stacked experts of a layer, whose segments are dealt in equal runs to the `expert_ranks`.
  Parameter(ParameterSpec description, const runtime::Group& tensor_ranks,
            const runtime::Group& expert_ranks);

  // The slices of the whole that `local_rows` of this part hold, given those rows' `values`.
  std::vector<TensorSlice> slices(Range local_rows, const Tensor& values) const;

  // Fills `values`, in fp32, with the initial values of `local_rows`.
  void initialise(uint64_t seed, Range local_rows, const Tensor& values, runtime::Stream& stream,
                  int threads) const;

  Tensor padded(const Tensor& view) const { return view ? view.slice_rows(0, padded_rows) : view; }

  int64_t first_row() const { return regions.front().rows.begin; }

  ParameterSpec spec;
  std::vector<Region> regions;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t padded_rows = 0;  // in memory, where rows of zeros follow the weight and the gradient

  // [rows, cols] views, valid between a ParameterStore's open and close calls.
  Tensor weight;
  Tensor gradient;  // fp32; absent if the parameter is frozen
  Tensor scales;    // if the weight is int8
  Tensor columns;   // if it is also a table of tokens, as Embedding has them
};

// The weight of a vector that the model may lack, as an optional operand.
inline Tensor weight_or_absent(const std::optional<Parameter>& vector) {
  return vector ? vector->weight.flat() : Tensor();
}

// `first`, then `second` if the model has it.
inline std::vector<Parameter*> present(Parameter& first, std::optional<Parameter>& second) {
  if (!second) return {&first};
  return {&first, &*second};
}

// Those of a part that the model may lack.
template <typename Part>
std::vector<Parameter*> parameters_of(std::optional<Part>& part) {
  return part ? part->parameters() : std::vector<Parameter*>();
}

inline std::vector<Parameter*> join(std::initializer_list<std::vector<Parameter*>> lists) {
  std::vector<Parameter*> all;
  for (const std::vector<Parameter*>& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

}  // namespace triax::model
