// An ordered, bounded, two-way connection between two ranks. No call blocks.
#pragma once

#include <mpi.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/dtype.h"

namespace triax::runtime::mpi {

constexpr int64_t cache_line_bytes = 64;

// A futex in shared memory, one for each rank. The node's other ranks notify it when they have
// changed one of that rank's links, so that the rank can sleep instead of polling.
class alignas(cache_line_bytes) EventCount {
 public:
  void notify();
  uint32_t epoch() const { return epoch_; }
  // Returns at once if it has been notified since `epoch` gave `seen`.
  void wait(uint32_t seen, double seconds);

 private:
  std::atomic<uint32_t> epoch_ = 0;
  std::atomic<uint32_t> sleepers_ = 0;
};

// The header of a staging buffer. The receiver checks it against its own call.
struct alignas(cache_line_bytes) Slot {
  uint64_t signature;  // of a collective
  int64_t elements;    // of a whole message
  DType dtype;         // of a message

  std::byte* data() { return reinterpret_cast<std::byte*>(this + 1); }
};

class Link {
 public:
  static constexpr int slots = 4;  // in each direction

  Link(int peer, int64_t slot_bytes) : peer_(peer), slot_bytes_(slot_bytes) {}
  virtual ~Link() = default;

  int peer() const { return peer_; }                  // a world rank
  int64_t slot_bytes() const { return slot_bytes_; }  // of data

  // Whether it moves only during calls to MPI, and notifies no EventCount.
  virtual bool needs_polling() const = 0;

  // The next slot to fill, or null while all are in use.
  virtual Slot* free_slot() = 0;
  virtual void send(int64_t bytes) = 0;
  // Whether all that was sent will arrive with no further call by this rank.
  virtual bool is_flushed() = 0;

  // The oldest slot that has arrived and is not released, or null.
  virtual Slot* arrived() = 0;
  virtual void release() = 0;

 private:
  int peer_;
  int64_t slot_bytes_;
};

// One direction of a link within a node. Its slots follow it in shared memory.
struct Ring {
  alignas(cache_line_bytes) std::atomic<int64_t> sent = 0;
  alignas(cache_line_bytes) std::atomic<int64_t> released = 0;

  static int64_t bytes(int64_t slot_bytes) {
    return sizeof(Ring) + Link::slots * (sizeof(Slot) + slot_bytes);
  }
};

std::unique_ptr<Link> make_shared_link(int peer, int64_t slot_bytes, Ring& out, Ring& in,
                                       EventCount& peer_wakeup);

// It takes its staging memory on first use, and must be destroyed before MPI is finalised.
std::unique_ptr<Link> make_message_link(int peer, int64_t slot_bytes, MPI_Comm communicator,
                                        int rank_in_communicator, int tag);

}  // namespace triax::runtime::mpi
