// A rank's weights for inference: in the type that it computes in, or with its matrices in int8.
//
// A table of tokens is centred and scaled by column before it is rounded to int8. GPT-2 has nearly
// constant columns that meet activations of about 200, where plain rounding costs 3% of perplexity.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "model/checkpoint/stored_model.h"
#include "model/layers/parameter.h"
#include "runtime/device/arena.h"

namespace triax::model {

// Rounds fp32 `values` to int8. Each run of scaled_depth columns gets the scale that brings its
// largest value to 127, or NaN if one is not finite. All are in the host's memory.
void quantize_weights(const Tensor& values, const Tensor& out, const Tensor& scales);

class InferenceWeights {
 public:
  // Takes room in a new arena, which holds zeros. Parameters with one name share theirs.
  InferenceWeights(std::span<Parameter* const> parameters, DType precision, runtime::Arena& arena);

  // Collective.
  void load(const StoredModel& stored, runtime::Group& world, runtime::Stream& stream) const;

  void lend_to(Parameter& parameter) const;

 private:
  void scale_output_norm() const;

  std::map<std::string, Parameter> by_name_;
  std::vector<runtime::Buffer> buffers_;
};

}  // namespace triax::model
