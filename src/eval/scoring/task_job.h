// The job of a task that has examples.
#pragma once

#include <memory>

#include "corpus/tasks/task.h"
#include "eval/scoring/job.h"

namespace triax::eval {

std::unique_ptr<EvalJob> open_task_job(const EvalEntry& entry, corpus::Task task);

}  // namespace triax::eval
