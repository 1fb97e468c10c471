// The hook that evaluates a model while it trains.
#pragma once

#include "train/config/run_file.h"

namespace triax::app {

// Gives the job what the run file's [evaluation] table asks for, if anything. It reads all the
// tasks' data, and throws InputError.
void add_evaluation(const Config& table, train::Job& job);

}  // namespace triax::app
