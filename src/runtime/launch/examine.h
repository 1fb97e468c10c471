// Checks every back end and transport that this machine or job could use.
#pragma once

#include <functional>

#include "runtime/doctor/findings.h"

namespace triax::runtime {

// Calls `report` once in the whole job, and gives the exit status as launch_ranks does. `other` is
// a library from outside the runtime, which is listed with the runtime's own.
int examine_system(const Findings::Library& other,
                   const std::function<void(const Findings&)>& report);

}  // namespace triax::runtime
