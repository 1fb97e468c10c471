// LoRA adapters: their keys, which layers they may adapt, and how PEFT stores them.
#pragma once

#include <string>
#include <vector>

#include "model/hf/family.h"

namespace triax::model {

// [lora] in a run file and in a checkpoint's model.toml.
struct LoraKeys {
  int64_t rank = 16;
  double alpha = 0;
  std::vector<std::string> targets;  // the ends of transformers' names; none for all
};

void fields(FieldVisitor& visit, LoraKeys& c);

// Refuses, at `table`, a target that names no linear layer of the model's blocks.
LoraConfig resolve_lora(const Config& table, const LoraKeys& keys, const ModelConfig& model);
LoraKeys keys_of(const LoraConfig& lora);

// Where one adapter lies in its layer's parameters, whose names follow "blocks.N." and the layer.
struct AdapterPlace {
  Range weight_rows;
  Range a_rows;
  Range b_rows;
  MatrixShape a_shape;  // of all the layer's adapters
  MatrixShape b_shape;
};
AdapterPlace place_of(const LoraConfig::Target& target, const LoraConfig& lora,
                      const ModelConfig& model);

int64_t adapter_parameters(const LoraConfig& lora, const ModelConfig& model);

inline const std::string peft_config_file = "adapter_config.json";
inline const std::string peft_weights_file = "adapter_model.safetensors";
inline const std::string peft_base_folder = "base";  // where an export may have put the base

std::vector<HfTensor> peft_tensors(const LoraConfig& lora, const ModelConfig& model);

// Each reads adapter_config.json. The second takes the targets from the tensors, and refuses by
// name what triax cannot honour.
std::string read_peft_base_name(const Path& folder);
LoraConfig read_peft_config(const Path& folder, const ModelConfig& base);

std::string format_peft_config(const LoraConfig& lora, const ModelConfig& model,
                               const std::string& base_name);

}  // namespace triax::model
