// The shape of a GPT, whatever the layout.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace triax {

struct ModelConfig {
  int64_t layers = 0;
  int64_t hidden = 0;
  int64_t heads = 0;
  int64_t mlp_hidden = 0;
  int64_t vocab = 0;
  int64_t max_positions = 0;
  bool tie_embeddings = true;
  double norm_eps = 1e-5;
  double dropout = 0;
  double init_std = 0;

  int64_t head_size() const { return hidden / heads; }

  int64_t parameters() const {
    const int64_t block = (4 * hidden + 2 * mlp_hidden + 9) * hidden + mlp_hidden;
    return layers * block + ((tie_embeddings ? 1 : 2) * vocab + max_positions + 2) * hidden;
  }

  // What the output layer's product costs, in blocks. Attention counts as causal.
  double head_cost(int64_t sequence_length) const {
    return static_cast<double>(vocab) /
           static_cast<double>(4 * hidden + 2 * mlp_hidden + sequence_length);
  }
};

// Why the model cannot be split among `tensor` ranks, with the degrees that work; nothing if it
// can. `split_tokens` is the sequence length under sequence parallelism.
std::optional<std::string> tensor_split_fault(const ModelConfig& model, int64_t tensor,
                                              std::optional<int64_t> split_tokens = {});

}  // namespace triax
