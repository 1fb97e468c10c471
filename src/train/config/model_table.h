// Reads the shape and the other settings in a run file's [model] table.
#pragma once

#include <cstdint>

#include "base/config.h"
#include "model/layers/model_config.h"

namespace triax::train {

model::ModelConfig read_new_model(const Config& table, int64_t sequence_length,
                                  int64_t tokenizer_size);

// For a table whose `from` gives the `stored` shape. Keys may repeat it, lengthen its tables, and
// change its windows and rotary settings. Its vocabulary grows to at least `tokenizer_size`.
model::ModelConfig read_continued_model(const Config& table, int64_t sequence_length,
                                        const model::ModelConfig& stored,
                                        int64_t tokenizer_size = 0);

}  // namespace triax::train
