// From a prompt's text to the tokens that a model continues.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "model/checkpoint/stored_model.h"

namespace triax::model {

// With the model's start token, if it has one. An empty prompt becomes the end-of-document token,
// which precedes each document in training. Text that spells a special token stays text by default.
std::vector<int32_t> encode_prompt(std::string_view text, const StoredModel& model,
                                   bool reads_special_tokens = false);

}  // namespace triax::model
