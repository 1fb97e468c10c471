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
  // `capacity` is in tokens a sequence, and at most the model's positions. There is room for the
  // logits of each sequence, or of `logit_rows` tokens if those are more.
  Decoder(const ForwardPass& pass, int64_t sequences, int64_t capacity, int64_t logit_rows = 0);

  // Starts every sequence with this prompt, which is computed once.
  void start(std::span<const int32_t> prompt);

  // Appends the same number of tokens to each sequence. They are listed sequence by sequence.
  void feed(std::span<const int32_t> tokens) { feed({0, std::ssize(filled_)}, tokens); }
  void feed(Range sequences, std::span<const int32_t> tokens, bool keeps_all_logits = false);

  // On the last stage, the logits after the last token of each sequence that was fed, or after
  // every token if all were kept. Elsewhere nothing.
  std::vector<float> logits() const { return logits({0, std::ssize(filled_)}); }
  std::vector<float> logits(Range rows) const;

  // Whether one more token makes the texts long (ModelConfig::is_long), which changes all of their
  // cached keys. The caller must then clear them and feed them whole.
  bool becomes_long() const { return pass_.context.model.is_long(filled_[0] + 1) != is_long_; }

  int64_t filled_positions(int64_t sequence = 0) const { return filled_[sequence]; }
  int64_t free_positions() const { return capacity_ - filled_[0]; }
  void clear() { filled_.assign(filled_.size(), 0); }
  void shorten(int64_t sequence, int64_t tokens) { filled_[sequence] = tokens; }
  void copy(int64_t from, int64_t to, int64_t most_tokens = INT64_MAX);  // a sequence's cache

 private:
  void feed_run(Range sequences, std::span<const int32_t> tokens, bool keeps_all_logits);

  ForwardPass pass_;
  int64_t capacity_;
  std::vector<int64_t> filled_;  // by sequence
  bool is_long_ = false;
  runtime::FlatBuffer cache_;  // by block; those of other stages are empty
  runtime::Buffer logits_;
};

}  // namespace triax::model
