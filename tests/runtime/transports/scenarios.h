// What ranks do in the transport tests. Each scenario runs unchanged as threads and under mpirun.
#pragma once

#include <string>

#include "base/files.h"
#include "runtime/comm/group.h"

namespace triax::testing {

// Uses every call in every way that the contract allows, and throws on a wrong result. `folder` is
// empty at first and the same for all ranks.
void check_contract(runtime::Group& world, runtime::Device& device, const Path& folder);

// Makes three ranks go wrong in the way that `fault` names. `freeze` is what a frozen rank does.
void provoke(const std::string& fault, runtime::Group& world, runtime::Device& device,
             const std::function<void()>& freeze);

}  // namespace triax::testing
