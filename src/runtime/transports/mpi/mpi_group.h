// A Group whose calls become transfers for the process's progress engine.
#pragma once

#include <memory>

#include "runtime/comm/group.h"
#include "runtime/transports/mpi/fabric.h"
#include "runtime/transports/mpi/progress_engine.h"

namespace triax::runtime::mpi {

std::unique_ptr<Group> make_mpi_group(Fabric& fabric, ProgressEngine& engine,
                                      const Connections& group);

}  // namespace triax::runtime::mpi
