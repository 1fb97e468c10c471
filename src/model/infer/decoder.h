// Runs several sequences side by side, a few tokens at a time, with a KV cache.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/engine/engine.h"
#include "runtime/device/arena.h"

namespace triax::model {

// One rank's part. All calls are collective over the tensor and pipeline ranks.
class Decoder {
 public:
  // `capacity` is in tokens a sequence, and at most the model's positions.
  Decoder(const ForwardPass& pass, int64_t sequences, int64_t capacity);

  // Starts every sequence with this prompt, which is computed once.
  void start(std::span<const int32_t> prompt);

  // Appends the same number of tokens to each sequence. They are listed sequence by sequence.
  void feed(std::span<const int32_t> tokens);

  // On the last stage, each sequence's logits for its next token; elsewhere nothing.
  std::vector<float> logits() const;

  // Whether one more token makes the texts long (ModelConfig::is_long), which changes all of their
  // cached keys. The caller must then clear them and feed them whole.
  bool becomes_long() const { return pass_.context.model.is_long(filled_ + 1) != is_long_; }

  int64_t filled_positions() const { return filled_; }
  int64_t free_positions() const { return capacity_ - filled_; }
  void clear() { filled_ = 0; }

 private:
  // Both work on the first `sequences`.
  void feed_in_runs(std::span<const int32_t> tokens, int64_t sequences);
  void feed_run(std::span<const int32_t> tokens, int64_t sequences);

  ForwardPass pass_;
  int64_t sequences_;
  int64_t capacity_;
  int64_t filled_ = 0;
  bool is_long_ = false;
  runtime::FlatBuffer cache_;  // by block; those of other stages are empty
  runtime::Buffer logits_;
};

}  // namespace triax::model
