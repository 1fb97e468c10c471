// What a checkpoint holds besides matrices that makes it a model: its shape and its tokenizer.
#pragma once

#include <map>
#include <string>

#include "checkpoint/checkpoint.h"
#include "model/model_config.h"
#include "text/tokenizer.h"

namespace triax {

// The files to save with the weights, by name.
std::map<std::string, std::string> model_files(const ModelConfig& model,
                                               const Tokenizer& tokenizer);

ModelConfig read_model_config(const Checkpoint& checkpoint);
Tokenizer read_tokenizer(const Checkpoint& checkpoint);

// From what Tokenizer::load takes, or from a run folder's newest checkpoint.
Tokenizer find_tokenizer(const Path& path);

}  // namespace triax
