// Writes a model as one GGUF file, which llama.cpp runs.
#pragma once

#include <cstdint>

#include "base/files.h"
#include "model/checkpoint/stored_model.h"

namespace triax::model {

// Of the matrices, with ggml's codes.
enum class GgufType : uint8_t { f32 = 0, f16 = 1, q8_0 = 8, bf16 = 30 };

// Throws InputError if llama.cpp has no such model or tokenizer. It does not commit the file.
void write_gguf(const StoredModel& model, GgufType type, AtomicFile& file,
                const Heartbeat& heartbeat);

}  // namespace triax::model
