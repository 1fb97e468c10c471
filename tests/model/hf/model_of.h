// Models of a family, for tests that have no run file.
#pragma once

#include "model/hf/family.h"

namespace triax::testing {

struct ModelSizes {
  int64_t layers = 0;
  int64_t hidden = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t mlp_hidden = 0;
  int64_t vocab = 0;
  int64_t max_positions = 0;
  bool tie_embeddings = true;
  double dropout = 0;
  double init_std = 0;
};

// Keeps the model's sizes, makes any window short enough to matter, and any experts few.
inline void set_family(model::ModelConfig& config, const std::string& family) {
  model::LayerConfig block = model::find_family(family).block;
  block.attention.heads = config.block.attention.heads;
  block.attention.kv_heads = config.block.attention.kv_heads;
  block.mlp.width = config.block.mlp.width;
  if (block.attention.window > 0) block.attention.window = 5;
  if (block.mlp.experts.count > 0) block.mlp.experts = {6, 2, block.mlp.experts.normalises};
  config.family = family;
  config.block = block;
  config.ends = model::find_family(family).ends;
}

inline model::ModelConfig model_of(const std::string& family, const ModelSizes& sizes) {
  model::ModelConfig config{
      .layers = sizes.layers,
      .hidden = sizes.hidden,
      .vocab = sizes.vocab,
      .max_positions = sizes.max_positions,
      .tie_embeddings = sizes.tie_embeddings,
      .block = {.attention = {.heads = sizes.heads, .kv_heads = sizes.kv_heads},
                .mlp = {.width = sizes.mlp_hidden}},
      .dropout = sizes.dropout,
      .init_std = sizes.init_std};
  set_family(config, family);
  return config;
}

}  // namespace triax::testing
