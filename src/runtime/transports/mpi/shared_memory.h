// Memory that the ranks of one machine share.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace triax::runtime::mpi {

// Collective. Zeros, aligned to a cache line, which become resident as they are touched. If any
// rank of `node` cannot have them, all get null.
//
// It is a System V segment. Unlike an MPI window, that needs neither a certain one-sided component
// nor room in /dev/shm, and the kernel frees it however the ranks end.
std::shared_ptr<std::byte> share_memory(MPI_Comm node, int64_t bytes);

}  // namespace triax::runtime::mpi
