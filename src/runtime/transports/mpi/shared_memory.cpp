#include "runtime/transports/mpi/shared_memory.h"

#include <sys/shm.h>

#include <cstring>
#include <random>

#include "runtime/transports/mpi/link.h"

namespace triax::runtime::mpi {
namespace {

struct SegmentName {
  int id = -1;
  // The segment begins with this, since in another IPC namespace the id may be another's.
  uint64_t mark = 0;
};

std::shared_ptr<std::byte> attach_segment(int id) {
  void* address = shmat(id, nullptr, 0);
  if (reinterpret_cast<intptr_t>(address) == -1) return nullptr;
  return {static_cast<std::byte*>(address), [](std::byte* start) { shmdt(start); }};
}

}  // namespace

std::shared_ptr<std::byte> share_memory(MPI_Comm node, int64_t bytes) {
  int rank = 0;
  MPI_Comm_rank(node, &rank);
  SegmentName name;
  std::shared_ptr<std::byte> segment;
  if (rank == 0) {
    std::random_device random;
    name.mark = uint64_t{random()} << 32 | random();
    name.id = shmget(IPC_PRIVATE, cache_line_bytes + bytes, SHM_NORESERVE | 0600);
    segment = attach_segment(name.id);
    shmctl(name.id, IPC_RMID, nullptr);  // Linux lets others attach until the last has detached
    if (segment) std::memcpy(segment.get(), &name.mark, sizeof name.mark);
  }
  MPI_Bcast(&name, sizeof name, MPI_BYTE, 0, node);
  if (rank != 0) segment = attach_segment(name.id);
  int shared = segment && std::memcmp(segment.get(), &name.mark, sizeof name.mark) == 0 ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &shared, 1, MPI_INT, MPI_LAND, node);
  if (shared == 0) return nullptr;
  return {segment, segment.get() + cache_line_bytes};
}

}  // namespace triax::runtime::mpi
