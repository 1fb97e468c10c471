// Runs a stored model on the CPU, with ranks as threads.
#pragma once

#include <functional>

#include "infer/loaded_model.h"

namespace triax::testing {

struct ModelTrial {
  Layout layout;
  DType dtype = DType::fp32;
  int64_t pack_tokens = default_pack_tokens;
};

// Calls `work` on every rank.
void with_model(const StoredModel& stored, const ModelTrial& trial,
                const std::function<void(LoadedModel&, Group& world)>& work);

}  // namespace triax::testing
