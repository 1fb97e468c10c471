// Continues a prompt, one sampled token at a time. The samples are divided among the data ranks,
// and each rank generates several in a batch.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "model/checkpoint/stored_model.h"
#include "model/engine/engine.h"
#include "model/infer/language_model.h"
#include "model/tokenizer/tokenizer.h"

namespace triax::model {

// The tokens that a model continues.
// With the model's start token, if it has one. An empty prompt becomes the end-of-document token,
// which precedes each document in training. Text that spells a special token stays text by default.
std::vector<int32_t> encode_prompt(std::string_view text, const StoredModel& model,
                                   bool reads_special_tokens = false);

struct Generation {
  const Tokenizer& tokenizer;
  std::span<const int32_t> stop_tokens;
  std::span<const int32_t> prompt;
  const GenerateOptions& options;

  // Allocates the buffers that `run` would, so that they can be measured.
  void dry_run(const ForwardPass& pass) const;

  // As LanguageModel::generate. A sample that fills the model's positions continues from its last
  // half.
  std::vector<Continuation> run(const ForwardPass& pass, const ShowText& show) const;
};

}  // namespace triax::model
