// One description per parameter drives initialisation, slicing, ZeRO, the norm and checkpoints.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/region.h"
#include "base/tensor.h"
#include "runtime/comm/group.h"

namespace triax::model {

// Names and shapes are those of the whole model. A linear layer's matrix is [outputs, inputs], and
// a vector is one column.
struct ParameterSpec {
  enum class Split { none, rows, cols };  // among tensor ranks
  // A tied matrix is used twice. Each use has its own gradient until the step ends.
  enum class Tie { none, original, copy };

  std::string name;
  int64_t rows = 0;
  int64_t cols = 1;
  Split split = Split::none;
  // The runs of rows of a fused matrix, which are each split alone. Empty for one run.
  std::vector<int64_t> segments;
  Tie tie = Tie::none;
  float mean = 0;  // of the normal distribution that initial values come from
  float deviation = 0;
  bool decay = false;
  bool partial_gradient = false;  // each tensor rank sees only its own tokens' share
};

// One tensor rank's part of a parameter: regions of the whole, stacked row after row.
struct Parameter {
  Parameter(ParameterSpec description, const runtime::Group& tensor_ranks);

  // The slices of the whole that `local_rows` of this part hold, given those rows' `values`.
  std::vector<TensorSlice> slices(Range local_rows, const Tensor& values) const;

  // Fills `values`, in fp32, with the initial values of `local_rows`.
  void initialise(uint64_t seed, Range local_rows, const Tensor& values,
                  runtime::Stream& stream) const;

  int64_t first_row() const { return regions.front().rows.begin; }

  ParameterSpec spec;
  std::vector<Region> regions;
  int64_t rows = 0;
  int64_t cols = 0;

  // [rows, cols] views, set by a ParameterStore and valid only when it says so.
  Tensor weight;
  Tensor gradient;  // fp32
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

}  // namespace triax::model
