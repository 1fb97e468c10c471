// The files in a checkpoint that describe its model: the configuration and the tokenizer.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "model/checkpoint/checkpoint.h"
#include "model/checkpoint/stored_model.h"
#include "model/layers/model_config.h"
#include "model/tokenizer/tokenizer.h"

namespace triax::model {

// The files to save with the weights, by name.
std::map<std::string, std::string> model_files(const ModelConfig& model, const Tokenizer& tokenizer,
                                               std::optional<int32_t> end_of_document,
                                               const Companions& companions = {});

ModelConfig read_model_config(const Checkpoint& checkpoint);
Tokenizer read_tokenizer(const Checkpoint& checkpoint);
// The token that ended the training documents, if their files said.
std::optional<int32_t> read_end_of_document(const Checkpoint& checkpoint);
Companions read_companions(const Checkpoint& checkpoint);

// Whether it is a run folder or a checkpoint.
bool is_triax_model(const Path& path);

// From what Tokenizer::load takes, or from a run folder's newest checkpoint.
Tokenizer find_tokenizer(const Path& path);

}  // namespace triax::model
