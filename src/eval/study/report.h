// The studies' results as tables and as JSON. docs/studies.md lists the fields.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "eval/scoring/result.h"
#include "eval/study/bias.h"
#include "eval/study/hans.h"

namespace triax::eval {

std::string bias_tables(const BiasInputs& inputs, const BiasResult& result);
std::string bias_json(const ScoredModel& model, const BiasInputs& inputs, const BiasResult& result);
std::string continuations_json_lines(const BiasResult& result);

std::string hans_tables(std::span<const HansResult> results);
std::string hans_json(const ScoredModel& model, const HansStudy& study,
                      std::span<const HansResult> results);

}  // namespace triax::eval
