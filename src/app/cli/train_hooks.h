// What training needs from outside its layer: models by name, and evaluation.
#pragma once

#include "model/load/open_model.h"
#include "train/config/run_file.h"

namespace triax::app {

// The callback through which `train`, which knows nothing of the Hub, finds a run file's models.
inline Path find_model_folder(const std::string& name, const Path& base, bool with_weights) {
  return with_weights ? model::find_whole_model(name, base)
                      : model::find_model(name, base, model::ModelFiles::tokenizer);
}

// Gives the job what the run file's [evaluation] table asks for, if anything. It reads all the
// tasks' data, and throws InputError.
void add_evaluation(const Config& table, train::Job& job);

}  // namespace triax::app
