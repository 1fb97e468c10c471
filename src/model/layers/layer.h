// The units that a stage runs in turn, and that ZeRO gathers and reduces one at a time.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/tensor.h"
#include "model/layers/context.h"
#include "model/layers/parameter.h"
#include "runtime/device/arena.h"

namespace triax::model {

// The keys and values of earlier tokens, for decoding.
struct KvCache {
  // By block of the whole model: [sequences × capacity, this rank's key columns, then its values].
  std::span<const Tensor> blocks;
  std::span<const int64_t> filled;  // by sequence: the tokens already there
};

// What the routers of a rank add to a step's loss, and what they report of it.
struct RouterTotals {
  double token_share = 0;  // 1 / (the step's tokens without padding × the layers with experts)
  double balance_weight = 0;
  double z_weight = 0;

  double balance_loss = 0;  // these two are without their weights
  double z_loss = 0;
  std::vector<double> picks;  // [blocks, experts]
};

// The sequences that pass through the model together.
struct MicroBatch {
  int index = 0;  // within the step
  int64_t sequences = 0;
  int64_t length = 0;
  // The context ranks that share them. Outside attention, each has an equal run of their tokens.
  int context_parts = 1;

  // Each is int32, [1, tokens], but first_key covers the tokens of all context ranks.
  Tensor ids;
  Tensor positions;
  Tensor targets;     // negative for padding
  Tensor first_key;   // optional, as in Attention
  Tensor last_key;    // optional, but needed with a cache
  Tensor last_query;  // optional

  // Optional: first_key in the layers that have a window. A tree of texts needs it, since its rows
  // do not count positions.
  Tensor first_key_in_window;

  std::vector<int64_t> documents;  // optional, as in Attention
  bool is_long = false;            // ModelConfig::is_long of its texts

  // Optional int32 [1, any], and not for training or sequence parallelism: the rows to keep after
  // the last attention. They may repeat. Targets and results are then indexed like them.
  Tensor kept_rows;

  // Optional, where few tokens have targets: only the first `learned` of the int32 `learned_rows`
  // get logits. Targets and losses are then indexed like them, and `learned_places` is the inverse,
  // with -1 for the other rows. The memory that is used does not depend on their number.
  Tensor learned_rows;
  Tensor learned_places;
  int64_t learned = 0;

  // Optional results, by token.
  Tensor losses;      // fp32, [1, tokens]
  Tensor z_losses;    // as losses
  Tensor logits;      // fp32, [tokens, own ids]
  Tensor statistics;  // fp32, [tokens, 3]: LossStatistics of the rank's own ids
  Tensor likeliest;   // int32, [1, tokens], with the statistics: counted from the rank's first id

  // Training keeps what the backward pass needs, and applies dropout.
  bool training = false;
  bool ends_step = false;    // no later micro-batch adds to the gradients
  float loss_scale = 1;      // 1 / the learned tokens of the whole step
  float z_weight = 0;        // of the z-loss
  uint64_t dropout_key = 0;  // the run's
  int64_t first_token = 0;   // the run-wide index of its first token

  std::vector<int64_t> unpadded;  // by sequence: its tokens up to the last that has a target
  RouterTotals* router_totals = nullptr;  // for training a model with experts

  const KvCache* cache = nullptr;

  int64_t tokens() const { return sequences * length / context_parts; }
};

// Buffers passed in and out are the rank's own rows of the residual stream, or their gradients.
// What a layer saves for a micro-batch is freed by its backward_weights.
class Layer {
 public:
  // Tells the stage in which passes this layer needs its weights and gradient buffers.
  struct LayerTraits {
    enum class Pass { forward, backward_input, backward_weights };

    Pass adds_gradients = Pass::backward_weights;
    bool backward_reads_weights = true;
  };

  Layer() = default;
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;
  virtual ~Layer() = default;

  virtual runtime::Buffer forward(runtime::Buffer input, const MicroBatch& batch) = 0;
  virtual runtime::Buffer backward_input(runtime::Buffer d_output, const MicroBatch& batch) = 0;
  // Adds to the parameters' gradients. It reads no weight.
  virtual void backward_weights(const MicroBatch& batch) = 0;

  virtual std::vector<Parameter*> parameters() = 0;
  virtual LayerTraits traits() const { return {}; }
};

// Keeps the parameters' values, and sets a layer's views for as long as it needs them.
class ParameterStore {
 public:
  virtual ~ParameterStore() = default;

  // `next`, if not null, is the layer whose weights will be opened next.
  virtual void open_weights(const Layer& layer, const Layer* next) = 0;
  virtual void close_weights(const Layer& layer) = 0;

  virtual void open_gradients(const Layer& layer) = 0;
  virtual void close_gradients(const Layer& layer, const MicroBatch& batch) = 0;
};

// The dropout mask for the rank's own rows. Each `site` in the model gets its own random stream.
inline runtime::Dropout dropout_at(std::string_view site, const MicroBatch& batch,
                                   const Context& context) {
  if (!batch.training || context.model.dropout == 0) return {};
  return {.probability = static_cast<float>(context.model.dropout),
          .key = derive_key(batch.dropout_key, site),
          .first_row = batch.first_token + context.own_rows(batch.tokens()).begin};
}

}  // namespace triax::model
