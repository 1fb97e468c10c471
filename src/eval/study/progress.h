// Progress through the long stages of a study.
#pragma once

#include <functional>
#include <string>

namespace triax::eval {

// Takes the name of a stage and the share of it that is done, starting with 0.
using ShowStage = std::function<void(const std::string& stage, double share)>;

}  // namespace triax::eval
