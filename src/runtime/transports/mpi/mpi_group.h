// A Group whose calls become transfers for the process's driver.
#pragma once

#include <memory>

#include "runtime/comm/group.h"
#include "runtime/transports/mpi/driver.h"
#include "runtime/transports/mpi/fabric.h"

namespace triax::runtime::mpi {

std::unique_ptr<Group> make_mpi_group(Fabric& fabric, Driver& driver, const Wiring& wiring);

}  // namespace triax::runtime::mpi
