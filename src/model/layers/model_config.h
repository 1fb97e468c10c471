// A model's sizes and options, whatever the layout.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace triax::model {

// Llama 3.1's stretching of rotary positions. Waves that fit `original_positions` fewer than
// `low_frequency` times are slowed by `factor`, those that fit over `high_frequency` times are
// kept, and those between are blended.
struct RopeScaling {
  double factor = 1;
  double low_frequency = 1;
  double high_frequency = 4;
  int64_t original_positions = 8192;

  bool operator==(const RopeScaling&) const = default;
};

struct RotaryConfig {
  double theta = 10'000;
  std::optional<RopeScaling> scaling;
};

struct AttentionConfig {
  int64_t heads = 0;
  int64_t kv_heads = 0;  // divides heads
  bool qkv_bias = false;
  bool out_bias = false;
  std::optional<RotaryConfig> rotary;  // without it, the model learns a table of positions
};

struct MlpConfig {
  enum class Activation { gelu, swiglu };

  int64_t width = 0;
  Activation activation = Activation::gelu;
  bool bias = false;

  bool gated() const { return activation == Activation::swiglu; }
};

struct NormConfig {
  enum class Kind { layer, rms };

  Kind kind = Kind::layer;
  double epsilon = 1e-5;

  bool has_bias() const { return kind == Kind::layer; }
};

struct LayerConfig {
  AttentionConfig attention;
  MlpConfig mlp;
  NormConfig norm;  // also the output layer's
};

struct ModelConfig {
  std::string family;  // names the model in files (hf/family.h); the layers read only the options
  int64_t layers = 0;
  int64_t hidden = 0;
  int64_t vocab = 0;
  int64_t max_positions = 0;
  bool tie_embeddings = true;
  LayerConfig block;
  double dropout = 0;
  double init_std = 0;

  bool rotates() const { return block.attention.rotary.has_value(); }
  int64_t head_size() const { return hidden / block.attention.heads; }
  // Of the keys, or of the values.
  int64_t kv_width() const { return block.attention.kv_heads * head_size(); }

  // The row counts of the fused matrices' parts: queries, keys and values; any gate, then the
  // input.
  std::vector<int64_t> qkv_segments() const { return {hidden, kv_width(), kv_width()}; }
  std::vector<int64_t> up_segments() const {
    return std::vector<int64_t>(block.mlp.gated() ? 2 : 1, block.mlp.width);
  }

  int64_t block_matrix_elements() const;
  int64_t parameters() const;

  // What the output layer's product costs, in blocks. Attention counts as causal.
  double head_cost(int64_t sequence_length) const;
};

// Radians per position, for each pair of a head's columns. Empty without rotary positions.
std::vector<double> rotary_frequencies(const ModelConfig& model);

// Why the model cannot be split among `tensor` ranks, with the degrees that work; nothing if it
// can. `split_tokens` is the sequence length under sequence parallelism.
std::optional<std::string> tensor_split_fault(const ModelConfig& model, int64_t tensor,
                                              std::optional<int64_t> split_tokens = {});

}  // namespace triax::model
