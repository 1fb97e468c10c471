// The shape of a model, whatever the layout.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.h"

namespace triax::model {

enum class Family {
  gpt2,   // layer normalisation, learned positions, GELU and biases
  llama,  // RMS normalisation, rotary positions, SwiGLU and no biases
};

// What files call each family, in order.
inline const std::vector<std::string> family_names = {"gpt2", "llama"};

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

struct ModelConfig {
  Family family = Family::gpt2;
  int64_t layers = 0;
  int64_t hidden = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;  // divides heads
  int64_t mlp_hidden = 0;
  int64_t vocab = 0;
  int64_t max_positions = 0;
  bool tie_embeddings = true;
  double norm_eps = 1e-5;
  double rope_theta = 10'000;
  std::optional<RopeScaling> rope_scaling;
  double dropout = 0;
  double init_std = 0;

  bool has_biases() const { return family == Family::gpt2; }
  bool rotates() const { return family == Family::llama; }
  bool gates() const { return family == Family::llama; }

  int64_t head_size() const { return hidden / heads; }
  int64_t kv_width() const { return kv_heads * head_size(); }  // of the keys, or of the values

  // The fused matrices' runs of rows: queries, keys and values; and any gate before the MLP's
  // input.
  std::vector<int64_t> qkv_segments() const { return {hidden, kv_width(), kv_width()}; }
  std::vector<int64_t> up_segments() const {
    return std::vector<int64_t>(gates() ? 2 : 1, mlp_hidden);
  }

  int64_t parameters() const;

  // What the output layer's product costs, in blocks. Attention counts as causal.
  double head_cost(int64_t sequence_length) const;
};

// The widest that a model or its context may be.
constexpr int64_t most_width = 1 << 20;

// The shape's keys, which run files and checkpoints share. `dropout` and `init_std` are a run's.
void fields(FieldVisitor& visit, ModelConfig& c);
void fields(FieldVisitor& visit, RopeScaling& c);
void validate(const Config& table, const RopeScaling& c);

// Radians per position, for each pair of a head's columns.
std::vector<double> rotary_frequencies(const ModelConfig& model);

// Why the model cannot be split among `tensor` ranks, with the degrees that work; nothing if it
// can. `split_tokens` is the sequence length under sequence parallelism.
std::optional<std::string> tensor_split_fault(const ModelConfig& model, int64_t tensor,
                                              std::optional<int64_t> split_tokens = {});

}  // namespace triax::model
