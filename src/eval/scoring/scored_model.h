// Identifies the model that an evaluation or a study scores.
#pragma once

#include <string>

#include "eval/scoring/result.h"
#include "model/checkpoint/stored_model.h"

namespace triax::eval {

// Before the scoring, since a run that goes on may delete a checkpoint meanwhile. It reads little.
ScoredModel describe_model(std::string name, const model::StoredModel& stored);

// After the scoring, on one rank. Hugging Face's weights have no checksums, so it reads them all.
ScoredModel complete_description(ScoredModel described, const model::LanguageModel& model);

}  // namespace triax::eval
