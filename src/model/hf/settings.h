// The JSON files of a Hugging Face folder, both ways: config.json, and what the files beside it say
// of special tokens.
#pragma once

#include "base/files.h"
#include "model/checkpoint/stored_model.h"

namespace triax::model {

inline const std::string hf_config_file = "config.json";

// Those of the folder's files that StoredModel::companions holds.
Companions read_companions(const Path& folder);

// These throw InputError for a setting that triax cannot honour. `folder` is for messages.
ModelConfig parse_hf_config(const Companions& files, const Path& folder);
SpecialTokens parse_hf_special_tokens(const Companions& files, const Path& folder,
                                      const Tokenizer& tokenizer);

// Every file of an export but the weights and their index, by name.
Companions format_hf_settings(const StoredModel& model, DType dtype);

}  // namespace triax::model
