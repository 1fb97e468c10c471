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

// What a checkpoint of adapters says of its frozen weights.
struct BaseRecord {
  std::string checksum;
  std::string name;  // see StoredAdapter::base_name
};

// The files to save with the weights, by name.
std::map<std::string, std::string> model_files(const ModelConfig& model, const Tokenizer& tokenizer,
                                               const SpecialTokens& special,
                                               const Companions& companions = {},
                                               const BaseRecord& base = {});

ModelConfig read_model_config(const Checkpoint& checkpoint);
BaseRecord read_base_record(const Checkpoint& checkpoint);  // if that has adapters
Tokenizer read_tokenizer(const Checkpoint& checkpoint);
// The tokens that started and ended the training documents, where those are known. It has no stops.
SpecialTokens read_document_tokens(const Checkpoint& checkpoint);
Companions read_companions(const Checkpoint& checkpoint);

// Whether it is a run folder or a checkpoint.
bool is_triax_model(const Path& path);

// From what Tokenizer::load takes, or from a run folder's newest checkpoint.
Tokenizer find_tokenizer(const Path& path);

}  // namespace triax::model
