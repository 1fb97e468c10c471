// Progress through the long stages of a study.
#pragma once

#include <functional>
#include <string>

#include "base/progress.h"

namespace triax::eval {

// Takes the name of a stage and the share of it that is done, starting with 0.
using ShowStage = std::function<void(const std::string& stage, double share)>;

// Shows it on standard error, with the time that is left. For one thread.
class StageProgress {
 public:
  void show(const std::string& stage, double share);

 private:
  std::string stage_;
  Stopwatch elapsed_;
  LiveLine line_;
};

}  // namespace triax::eval
