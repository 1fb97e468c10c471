// Compares generated text with the right answers, as lm-evaluation-harness's exact_match does.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "corpus/tasks/task.h"

namespace triax::corpus {

// Refuses a value that is not a regular expression.
void check_pattern(const Config& value);

bool is_exact_match(const Generation& rules, const AnswerPattern& pattern,
                    std::string_view generated, const std::vector<std::string>& answers);

}  // namespace triax::corpus
