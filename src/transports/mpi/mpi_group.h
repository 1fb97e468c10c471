// A Group whose calls become transfers for the process's driver.
#pragma once

#include <memory>

#include "comm/group.h"
#include "transports/mpi/driver.h"
#include "transports/mpi/fabric.h"

namespace triax::mpi {

std::unique_ptr<Group> make_mpi_group(Fabric& fabric, Driver& driver, const Wiring& wiring);

}  // namespace triax::mpi
