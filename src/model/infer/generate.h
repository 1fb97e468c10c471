// Continues a prompt, one sampled token at a time. The samples are divided among the data ranks,
// and each rank generates several in a batch.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/engine/forward_pass.h"
#include "model/infer/language_model.h"
#include "model/tokenizer/tokenizer.h"

namespace triax::model {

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
