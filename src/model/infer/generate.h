// Continues a prompt, one sampled token at a time. Data ranks share the samples out, and each makes
// several side by side.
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

  // Takes the buffers that `run` takes, for a dry run.
  void rehearse(const ForwardPass& pass) const;

  // As LanguageModel::generate. A sample that fills the model's positions goes on from their later
  // half.
  std::vector<Continuation> run(const ForwardPass& pass, const ShowText& show) const;
};

}  // namespace triax::model
