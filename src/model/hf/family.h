// A model family: the options that it gives the one block, and how Hugging Face stores it. Nothing
// outside a family's own file depends on which family a model has.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/fields.h"
#include "base/files.h"
#include "model/checkpoint/manifest.h"
#include "model/checkpoint/stored_model.h"
#include "model/layers/model_config.h"

namespace triax::model {

class HfObject;

constexpr int64_t most_layers = 10'000;
constexpr int64_t most_width = 1 << 20;  // of a model or its context

// The names of transformers' modules, without ".weight" or ".bias".
struct TensorNames {
  std::string prefix;  // of every name but the output matrix's; some files leave it out
  std::string tokens;
  std::string positions;
  std::string blocks;
  std::string output_norm;
  // Within a block. A fused matrix has one name, or one for each of its segments.
  std::string attention_norm;
  std::vector<std::string> qkv;
  std::string out;
  std::string mlp_norm;
  std::vector<std::string> up;
  std::string down;
  bool transposed = false;  // a block's matrices are stored as [inputs, outputs]
  // For a single qkv tensor whose rows are not in triax's order: the runs of rows that it holds.
  std::vector<Range> (*qkv_runs)(const ModelConfig&) = nullptr;
};

struct Family {
  std::string name;          // `family` in a run file, and `model_type` in config.json
  std::string architecture;  // transformers' class
  LayerConfig block;         // the options, and the run-file defaults of those that have keys
  bool ties_by_default = false;
  int64_t (*default_mlp_width)(int64_t hidden) = nullptr;
  // Fills in a model that starts with `block`. Refuses any key that triax cannot honour.
  void (*read_config)(const HfObject& config, ModelConfig& model) = nullptr;
  // The keys of config.json that are not common to all families.
  nlohmann::json (*write_config)(const ModelConfig& model) = nullptr;
  TensorNames tensors;
};

// Each function is defined in its family's file. The first is the default.
#define TRIAX_FAMILIES(X) \
  X(gpt2_family)          \
  X(llama_family)

#define TRIAX_DECLARE_FAMILY(function) Family function();
TRIAX_FAMILIES(TRIAX_DECLARE_FAMILY)

std::vector<std::string> family_names();
const Family& find_family(const std::string& name);  // which must be one of those

// As in: "gpt2" or "llama".
std::string quoted_choices(std::vector<std::string> names);

// The keys that run files and a checkpoint's model.toml share. `dropout` and `init_std` are a
// run's. Reading `family` resets the block to that family's.
void fields(FieldVisitor& visit, ModelConfig& c);
void fields(FieldVisitor& visit, RopeScaling& c);
void validate(const Config& table, const RopeScaling& c);

// Where transformers keeps each parameter: one table, for import and for export.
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

// The JSON files of a Hugging Face folder, both ways: config.json, and what the files beside it say
// of special tokens.
inline const std::string hf_config_file = "config.json";
inline const std::string hf_generation_file = "generation_config.json";
inline const std::string hf_chat_templates_folder = "additional_chat_templates";

// Those of the folder's files that StoredModel::companions holds.
Companions read_companions(const Path& folder);

// These throw InputError for a setting that triax cannot honour. `folder` is for messages.
ModelConfig parse_hf_config(const Companions& files, const Path& folder);
SpecialTokens parse_hf_special_tokens(const Companions& files, const Path& folder,
                                      const Tokenizer& tokenizer);

// As the last, but it takes any post-processor, of which it keeps only a single start token.
SpecialTokens find_hf_special_tokens(const Companions& files, const Path& folder,
                                     const Tokenizer& tokenizer);

// Every file of an export but the weights and their index, by name.
Companions format_hf_settings(const StoredModel& model, DType dtype);

}  // namespace triax::model
