// What follows when a job's settings differ from those of the checkpoint that it goes on from.
#pragma once

#include "train/resume/resume_point.h"

namespace triax::train {

// Throws InputError unless the point's changes are allowed, and else adapts its state to them.
void accept_changes(const ResumeRequest& request, ResumePoint& point);

}  // namespace triax::train
