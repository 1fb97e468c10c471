// Runs a checkpoint's model on one sequence, a few tokens at a time, with a KV cache.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "device/flat_buffer.h"
#include "engine/dry_run.h"
#include "engine/engine.h"

namespace triax {

struct DecoderConfig {
  ModelConfig model;
  DType dtype = DType::fp32;
  int64_t capacity = 0;  // tokens; at most the model's positions
};

// One rank's part. All calls are collective over the tensor and pipeline ranks.
class Decoder final : private ParameterStore {
 public:
  // The memory that the constructor needs on this rank, from a dry run on the trace back end.
  static int64_t measure(const DecoderConfig& config, const Mesh& mesh, const DryRun& dry_run);

  Decoder(const DecoderConfig& config, Mesh& mesh, Device& device, Stream& stream,
          int64_t reserved_bytes);

  void load(const Checkpoint& checkpoint);

  // Appends the tokens, and gives the logits of the next one, over the whole vocabulary.
  std::vector<float> feed(std::span<const int32_t> tokens);

  int64_t room() const { return config_.capacity - cache_.filled; }
  void clear() { cache_.filled = 0; }

 private:
  // Tokens go in 1, 2, 4, ... at a time, so that a dry run can try every size.
  static constexpr int64_t largest_run = 512;

  void take_weights();
  void take_cache();
  void feed_run(std::span<const int32_t> tokens);
  std::vector<float> gather_logits();

  // The weights never move.
  void open_weights(const Layer& /*layer*/, const Layer* /*next*/) override {}
  void close_weights(const Layer& /*layer*/) override {}
  void open_gradients(const Layer& /*layer*/) override {}
  void close_gradients(const Layer& /*layer*/, bool /*ends_step*/) override {}

  DecoderConfig config_;
  Mesh& mesh_;
  Arena arena_;
  Context context_;
  std::vector<Range> stage_blocks_;
  Engine engine_;
  FlatBuffer weights_;
  std::vector<Piece> pieces_;  // of weights_
  FlatBuffer cached_;          // by block; those of other stages are empty
  KvCache cache_;
  Buffer logits_;
};

}  // namespace triax
