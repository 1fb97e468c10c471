// The last pass: leaves duplicates out, cuts benchmark text, and writes each part as JSON Lines.
#pragma once

#include <vector>

#include "corpus/curate/job.h"
#include "corpus/curate/task_index.h"

namespace triax::corpus::curate {

// Collective. Each part leaves its summary and its lines of the logs in the folder `written`, under
// the part's name with ".json" or the log's name after it. `index` is null without the stage.
void write_corpus(const Job& job, const Parts& parts, const TaskIndex* index,
                  const std::vector<bool>& common);

}  // namespace triax::corpus::curate
