// Keys of config.json that several families share. Each reader mirrors what transformers does.
#pragma once

#include <map>
#include <string>

#include "model/hf/family.h"
#include "model/hf/hf_object.h"

namespace triax::model {

// RMS normalisation before each sublayer, rotary positions, SwiGLU and no biases.
LayerConfig llama_block(double norm_epsilon);

// The sizes under their usual names. Absent keys have the defaults of transformers' LlamaConfig.
void read_sizes(const HfObject& config, ModelConfig& model);
// For the classes that insist on it.
void require_whole_heads(const HfObject& config, const std::string& key, const ModelConfig& model);

void read_activation(const HfObject& config, const std::string& key, ModelConfig& model);
std::string activation_name(const ModelConfig& model);

// The sizes, the norm, the activation and the rotary positions of a Llama.
void read_llama_keys(const HfObject& config, ModelConfig& model);
// Those, and the biases that the model has. Rotary positions have the older form, which every
// version of transformers reads.
nlohmann::json write_llama_keys(const ModelConfig& model);
void read_attention_bias(const HfObject& config, ModelConfig& model);

// `pattern` is that of the layers unless layer_types lists them. Without `is_used` there is none.
void read_windows(const HfObject& config, std::string pattern, bool is_used, ModelConfig& model);
void refuse_windows(const HfObject& config, const ModelConfig& model);
nlohmann::json sliding_window_of(const ModelConfig& model);
nlohmann::json layer_types_of(const ModelConfig& model);

// Qwen's layers have their window from max_window_layers on.
void read_qwen_windows(const HfObject& config, ModelConfig& model);
nlohmann::json write_qwen_keys(const ModelConfig& model);

// The number of experts, under either of its names, and how many a token gets.
void read_expert_keys(const HfObject& config, ModelConfig& model);
// Those, beside the keys of write_llama_keys.
nlohmann::json write_expert_keys(const ModelConfig& model, const std::string& count_key);

// What Gemma 2 and 3 share. gemma2.cpp has them.
void read_gemma_keys(const HfObject& config, ModelConfig& model);
nlohmann::json write_gemma_keys(const ModelConfig& model);

// The shortest pattern whose repeats give these letters.
std::string shortest_pattern(const std::string& letters);

// What a family's class makes of the rotary keys.
struct RopeKeys {
  std::string theta = "rope_theta";
  std::string fraction = "partial_rotary_factor";
  bool takes_fraction = false;
  std::map<std::string, RopeScaling::Kind> types = {{"linear", RopeScaling::Kind::linear},
                                                    {"llama3", RopeScaling::Kind::llama3},
                                                    {"longrope", RopeScaling::Kind::longrope},
                                                    {"yarn", RopeScaling::Kind::yarn}};
};

// Before version 5, transformers wrote rope_theta and rope_scaling; since then, rope_parameters.
// `rope` is the one of those objects that counts. The model has its sizes.
void read_rotary(const HfObject& config, const RopeKeys& keys, ModelConfig& model);
void read_rotary(const HfObject& config, const HfObject& rope, const RopeKeys& keys,
                 ModelConfig& model);
nlohmann::json write_rotary(const ModelConfig& model, const RopeKeys& keys);

}  // namespace triax::model
