// A model family: the options that it gives the one block, and how Hugging Face stores it. Nothing
// outside a family's own file depends on which family a model has.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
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
constexpr int64_t most_experts = 4096;

// The names of transformers' modules, without ".weight" or ".bias". The defaults are Llama's.
struct TensorNames {
  std::string prefix = "model.";  // of every name but the output matrix's; some files leave it out
  std::string tokens = "embed_tokens";
  std::string positions;
  std::string blocks = "layers";
  std::string output_norm = "norm";
  std::string output = "lm_head";
  // Within a block. A fused matrix has one name, or one for each of its segments.
  std::string attention_norm = "input_layernorm";
  std::vector<std::string> qkv = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"};
  std::string query_norm = "self_attn.q_norm";
  std::string key_norm = "self_attn.k_norm";
  std::string out = "self_attn.o_proj";
  std::string attention_post_norm = "post_attention_layernorm";
  std::string mlp_norm = "post_attention_layernorm";
  std::vector<std::string> up = {"mlp.gate_proj", "mlp.up_proj"};
  std::string down = "mlp.down_proj";
  std::string mlp_post_norm = "post_feedforward_layernorm";
  std::string router = "mlp.gate";
  std::string experts = "mlp.experts";  // then come an expert's number and these two
  std::vector<std::string> expert_up = {"gate_proj", "up_proj"};
  std::string expert_down = "down_proj";
  bool transposed = false;  // a block's matrices are stored as [inputs, outputs]
  float gain_offset = 0;    // a norm's gain is the stored value plus this
  // For a single qkv tensor whose rows are not in triax's order: the runs of rows that it holds.
  std::vector<Range> (*qkv_runs)(const ModelConfig&) = nullptr;
};

struct Family {
  std::string name;          // `family` in a run file, and `model_type` in config.json
  std::string architecture;  // transformers' class
  LayerConfig block;         // the options, and the run-file defaults of those that have keys
  EndConfig ends;
  bool ties_by_default = false;
  // As JSON, the defaults of transformers' configuration class that differ from read_config's.
  std::string config_defaults = "{}";
  // Fills in a model that starts with the options above. Refuses any key that triax cannot honour.
  void (*read_config)(const HfObject& config, ModelConfig& model) = nullptr;
  // The keys of config.json that are not common to all families. It may leave out what the family
  // lacks, since an export reads them back.
  nlohmann::json (*write_config)(const ModelConfig& model) = nullptr;
  std::string published_code;  // the `auto_map` of its makers' models, which transformers has too
  std::string imposed_tokenizer;  // a class that transformers 5 uses, whichever the files name
  TensorNames tensors;

  ModelConfig model_without_sizes() const {
    return {.family = name, .tie_embeddings = ties_by_default, .block = block, .ends = ends};
  }
};

// Each function is defined in its family's file. The first is the default.
// clang-format off
#define TRIAX_FAMILIES(X) \
  X(gpt2_family) \
  X(llama_family) \
  X(mistral_family) \
  X(qwen2_family) \
  X(qwen3_family) \
  X(olmo2_family) \
  X(gpt_neox_family) \
  X(gemma2_family) \
  X(gemma3_family) \
  X(phi3_family) \
  X(smollm3_family) \
  X(mixtral_family) \
  X(qwen3_moe_family) \
  X(olmoe_family)
// clang-format on

#define TRIAX_DECLARE_FAMILY(function) Family function();
TRIAX_FAMILIES(TRIAX_DECLARE_FAMILY)

const std::vector<Family>& families();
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
inline const std::string hf_weights_file = "model.safetensors";
inline const std::string hf_index_file = "model.safetensors.index.json";

struct HfTensor {
  enum class Form { vector, matrix, transposed };

  std::string name;
  Form form = Form::matrix;
  std::string parameter;
  MatrixShape whole;  // of the parameter
  // The parameter's rows that it holds, in order.
  std::vector<Range> runs;
  float offset = 0;  // the parameter's values are the tensor's plus this

  int64_t rows() const;
  std::vector<int64_t> shape() const;  // in the file
};

// The token table is first, and any output matrix last.
std::vector<HfTensor> hf_tensors(const ModelConfig& model);
std::vector<HfTensor> hf_tensors(const ModelConfig& model, const TensorNames& names);

// The JSON files of a Hugging Face folder, both ways: config.json, and what the files beside it say
// of special tokens.
inline const std::string hf_config_file = "config.json";
inline const std::string hf_tokenizer_config_file = "tokenizer_config.json";
inline const std::string hf_generation_file = "generation_config.json";
inline const std::string hf_chat_template_file = "chat_template.jinja";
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

struct TemplateSource {
  std::string text;
  std::string name;  // for messages
};

// From chat_template.jinja, or else from `settings_file`, which may list several by name.
std::optional<TemplateSource> find_chat_template(
    const Companions& files, const Path& folder,
    const std::string& settings_file = hf_tokenizer_config_file);

// The texts of the special tokens that a chat template may use, by names such as "eos_token".
std::map<std::string, std::string> named_tokens(const StoredTokenizer& stored);

// The family whose config.json describes the model: its own if it can, or else another. Throws
// InputError, with the settings at fault, if none can.
const Family& export_family(const ModelConfig& model);
nlohmann::json format_hf_config(const ModelConfig& model);

// Every file of an export but the weights and their index, by name.
Companions format_hf_settings(const StoredModel& model, DType dtype);

}  // namespace triax::model
