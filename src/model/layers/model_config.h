// A model's sizes and options, whatever the layout.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "model/layers/rotary.h"
#include "runtime/device/operations.h"

namespace triax::model {

struct AttentionConfig {
  int64_t heads = 0;
  int64_t kv_heads = 0;   // divides heads
  int64_t head_size = 0;  // 0 for hidden / heads
  bool qkv_bias = false;
  bool out_bias = false;
  bool qk_norm = false;                // RMS normalisation of each head's query and key
  bool qk_norm_spans_heads = false;    // of all heads' together instead
  int64_t scalar = 0;                  // scores are divided by its root; 0 for the head size
  double cap = 0;                      // the scores' soft cap; 0 for none
  int64_t window = 0;                  // the keys that a query sees; 0 for all
  std::string window_pattern = "S";    // repeats over the layers: S has the window, and L does not
  std::optional<RotaryConfig> rotary;  // without it, the model learns a table of positions

  bool operator==(const AttentionConfig&) const = default;
};

struct ExpertConfig {
  int64_t count = 0;  // 0 for a plain MLP in every layer
  int64_t per_token = 2;
  bool normalises = true;     // the chosen experts' weights, so that they add up to 1
  std::string pattern = "E";  // repeats over the layers: E has experts, and D a plain MLP
  int64_t dense_width = 0;    // of those plain MLPs

  bool operator==(const ExpertConfig&) const = default;
};

struct MlpConfig {
  int64_t width = 0;  // of each expert, if there are any
  runtime::Nonlinearity activation = runtime::Nonlinearity::gelu_tanh;
  bool gated = false;
  bool bias = false;
  ExpertConfig experts;

  bool operator==(const MlpConfig&) const = default;
};

struct NormConfig {
  enum class Kind { layer, rms };

  Kind kind = Kind::layer;
  double epsilon = 1e-5;
  bool before = true;  // each sublayer
  bool after = false;

  bool has_bias() const { return kind == Kind::layer; }
  bool operator==(const NormConfig&) const = default;
};

struct LayerConfig {
  AttentionConfig attention;
  MlpConfig mlp;
  NormConfig norm;                 // also the output layer's
  bool parallel_residual = false;  // the MLP reads the block's input, not attention's result

  bool operator==(const LayerConfig&) const = default;
};

// The options of the layers before and after the blocks.
struct EndConfig {
  bool scales_embedding = false;  // by the root of the width
  double logit_cap = 0;           // a soft cap; 0 for none

  bool operator==(const EndConfig&) const = default;
};

// Adapters on linear layers of every block. All other parameters are frozen.
struct LoraConfig {
  struct Target {
    std::string name;   // transformers', such as "q_proj"
    std::string layer;  // within a block, such as "attention.qkv"
    Range segments;     // of that layer's matrix

    bool operator==(const Target&) const = default;
  };

  int64_t rank = 0;
  double alpha = 0;
  std::vector<Target> targets;  // in the block's order

  double scale() const { return alpha / static_cast<double>(rank); }
  bool operator==(const LoraConfig&) const = default;
};

struct ModelConfig {
  std::string family;  // names the model in files (hf/family.h); the layers read only the options
  int64_t layers = 0;
  int64_t hidden = 0;
  int64_t vocab = 0;
  int64_t max_positions = 0;
  bool tie_embeddings = true;
  LayerConfig block;
  EndConfig ends;
  double dropout = 0;
  double init_std = 0;
  std::optional<LoraConfig> lora;  // only in training; a stored model is read with them merged

  bool rotates() const { return block.attention.rotary.has_value(); }
  int64_t head_size() const {
    const AttentionConfig& attention = block.attention;
    return attention.head_size > 0 ? attention.head_size : hidden / attention.heads;
  }
  int64_t query_width() const { return block.attention.heads * head_size(); }
  // Of the keys, or of the values.
  int64_t kv_width() const { return block.attention.kv_heads * head_size(); }
  // What a QK norm normalises at once, of queries or keys that are `width` wide.
  int64_t qk_norm_width(int64_t width) const {
    return block.attention.qk_norm_spans_heads ? width : head_size();
  }

  // The row counts of the fused matrices' parts: queries, keys and values; any gate, then the
  // input.
  std::vector<int64_t> qkv_segments() const { return {query_width(), kv_width(), kv_width()}; }
  std::vector<int64_t> up_segments(int64_t layer) const {
    return std::vector<int64_t>(block.mlp.gated ? 2 : 1, mlp_width(layer));
  }

  int64_t experts_in(int64_t layer) const;  // 0 if it has a plain MLP
  int64_t expert_layers() const;
  int64_t mlp_width(int64_t layer) const;

  int64_t window_of(int64_t layer) const;  // 0 if it has none
  bool rotates_in(int64_t layer) const;
  Rotation rotation_of(int64_t layer, bool is_long) const;
  // See RotaryConfig::is_long.
  bool is_long(int64_t tokens) const {
    return rotates() && block.attention.rotary->is_long(tokens);
  }

  // The weights of a block that one token is multiplied with, as a mean over layers.
  double block_matrix_elements() const;
  int64_t parameters() const;
  int64_t expert_parameters() const;  // a part of those, without the routers
  int64_t active_parameters() const;  // all but the experts that a token does not meet

  // Twice the keys that a query sees, as a mean over layers: without windows, `sequence_length`.
  double attention_span(int64_t sequence_length) const;
  // What the output layer's product costs, in blocks. Attention counts as causal.
  double head_cost(int64_t sequence_length) const;
};

// As in: 46,702,792,704 parameters (12,879,925,248 active).
std::string describe_parameters(const ModelConfig& model);

// Why the model cannot be split among `tensor` ranks, with the degrees that work; nothing if it
// can. `split_tokens` is the sequence length under sequence parallelism.
std::optional<std::string> tensor_split_fault(const ModelConfig& model, int64_t tensor,
                                              std::optional<int64_t> split_tokens = {});

}  // namespace triax::model
