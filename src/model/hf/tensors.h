// Where transformers keeps each parameter: one table, for import and for export.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "model/checkpoint/manifest.h"
#include "model/layers/model_config.h"

namespace triax::model {

inline const std::string hf_output_name = "lm_head.weight";
inline const std::string hf_weights_file = "model.safetensors";
inline const std::string hf_index_file = "model.safetensors.index.json";

struct HfTensor {
  enum class Form { vector, matrix, transposed };

  std::string name;
  Form form = Form::matrix;
  std::string parameter;
  MatrixShape whole;  // of the parameter
  // The parameter's rows that it holds, in order. Only an export can have several runs.
  std::vector<Range> runs;

  int64_t rows() const;
  std::vector<int64_t> shape() const;  // in the file
};

// The token table is first.
std::vector<HfTensor> hf_tensors(const ModelConfig& model);

}  // namespace triax::model
