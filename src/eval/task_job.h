// The job of a task that has examples.
#pragma once

#include <memory>

#include "eval/job.h"
#include "tasks/task.h"

namespace triax {

std::unique_ptr<EvalJob> open_task_job(const EvalEntry& entry, Task task);

}  // namespace triax
