// The fields that describe the model in the JSON of evaluations and studies. For .cpp files only.
#pragma once

#include <nlohmann/json.hpp>

#include "eval/scoring/result.h"

namespace triax::eval {

nlohmann::ordered_json model_json(const ScoredModel& model, int64_t seed);

}  // namespace triax::eval
