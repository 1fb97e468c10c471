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

// Lies in shared memory, one for each rank. The node's other ranks ring it when they have changed
// one of its links, so it can sleep instead of polling.
class alignas(cache_line_bytes) Bell {
 public:
  void ring();
  uint32_t rings() const { return rings_; }
  // Returns at once if it has rung since `rings` gave `seen`.
  void sleep(uint32_t seen, double seconds);

 private:
  std::atomic<uint32_t> rings_ = 0;
  std::atomic<uint32_t> sleepers_ = 0;
};

// The head of a piece of staging memory. It says what the sender takes the data to be.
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

  // Whether it moves only during calls to MPI, and rings no bell.
  virtual bool needs_polling() const = 0;

  // The next slot to fill, or null while all are in use.
  virtual Slot* vacant() = 0;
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
                                       Bell& peer_bell);

// It takes its staging memory on first use, and must be destroyed before MPI is finalised.
std::unique_ptr<Link> make_message_link(int peer, int64_t slot_bytes, MPI_Comm communicator,
                                        int rank_in_communicator, int tag);

}  // namespace triax::runtime::mpi
