// Runs a stored model on the CPU, with ranks as threads.
#pragma once

#include <functional>

#include "model/infer/loaded_model.h"

namespace triax::testing {

struct ModelTrial {
  runtime::Layout layout;
  DType dtype = DType::fp32;
  int64_t pack_tokens = model::default_pack_tokens;
};

// Calls `work` on every rank.
void with_model(const model::StoredModel& stored, const ModelTrial& trial,
                const std::function<void(model::LoadedModel&, runtime::Group& world)>& work);

// Collective. The logits of the token that follows, over the whole vocabulary.
std::vector<float> next_logits(model::LoadedModel& loaded, std::span<const int32_t> tokens);

}  // namespace triax::testing
