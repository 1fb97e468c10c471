#include "runtime/transports/mpi/link.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <ctime>
#include <vector>

#include "runtime/transports/mpi/control.h"

namespace triax::runtime::mpi {
namespace {

static_assert(std::atomic<int64_t>::is_always_lock_free, "processes share these counters");

// The slot that the `count`th piece uses, among those that begin at `first`.
Slot* slot_of(void* first, int64_t count, int64_t slot_bytes) {
  return static_cast<Slot*>(first) + count % Link::slots * (1 + slot_bytes / sizeof(Slot));
}

class SharedLink final : public Link {
 public:
  SharedLink(int peer, int64_t slot_bytes, Ring& out, Ring& in, EventCount& peer_wakeup)
      : Link(peer, slot_bytes), out_(out), in_(in), peer_wakeup_(peer_wakeup) {}

  bool needs_polling() const override { return false; }

  Slot* free_slot() override {
    const int64_t sent = out_.sent;
    return sent - out_.released < slots ? slot_of(&out_ + 1, sent, slot_bytes()) : nullptr;
  }

  void send(int64_t /*bytes*/) override {
    ++out_.sent;
    peer_wakeup_.notify();
  }

  bool is_flushed() override { return true; }

  Slot* arrived() override {
    const int64_t released = in_.released;
    return released < in_.sent ? slot_of(&in_ + 1, released, slot_bytes()) : nullptr;
  }

  void release() override {
    ++in_.released;
    peer_wakeup_.notify();
  }

 private:
  Ring& out_;
  Ring& in_;
  EventCount& peer_wakeup_;
};

// A slot is one message. Receives stay posted for all free slots, and MPI matches them in order.
class MessageLink final : public Link {
 public:
  MessageLink(int peer, int64_t slot_bytes, MPI_Comm communicator, int rank, int tag)
      : Link(peer, slot_bytes), communicator_(communicator), rank_(rank), tag_(tag) {
    sends_.fill(MPI_REQUEST_NULL);
    receives_.fill(MPI_REQUEST_NULL);
  }

  ~MessageLink() override {
    for (MPI_Request& request : receives_) {
      if (request != MPI_REQUEST_NULL) MPI_Cancel(&request);
    }
    MPI_Waitall(slots, receives_.data(), MPI_STATUSES_IGNORE);
  }

  bool needs_polling() const override { return true; }

  Slot* free_slot() override {
    if (out_.empty()) out_.resize(staging_lines());
    return is_complete(sends_[sent_ % slots]) ? slot_of(out_.data(), sent_, slot_bytes()) : nullptr;
  }

  void send(int64_t bytes) override {
    MPI_Isend(slot_of(out_.data(), sent_, slot_bytes()), static_cast<int>(sizeof(Slot) + bytes),
              MPI_BYTE, rank_, tag_, communicator_, &sends_[sent_ % slots]);
    ++sent_;
  }

  bool is_flushed() override {
    int complete = 0;
    MPI_Testall(slots, sends_.data(), &complete, MPI_STATUSES_IGNORE);
    return complete != 0;
  }

  Slot* arrived() override {
    if (in_.empty()) {
      in_.resize(staging_lines());
      for (int count = 0; count < slots; ++count) post_receive(count);
    }
    if (!is_complete(receives_[released_ % slots])) return nullptr;
    return slot_of(in_.data(), released_, slot_bytes());
  }

  void release() override { post_receive(released_++); }

 private:
  size_t staging_lines() const { return slots * (1 + slot_bytes() / sizeof(Slot)); }

  void post_receive(int64_t count) {
    MPI_Irecv(slot_of(in_.data(), count, slot_bytes()),
              static_cast<int>(sizeof(Slot) + slot_bytes()), MPI_BYTE, rank_, tag_, communicator_,
              &receives_[count % slots]);
  }

  MPI_Comm communicator_;
  int rank_;
  int tag_;
  std::vector<Slot> out_;  // as aligned memory, for heads and data alike
  std::vector<Slot> in_;
  std::array<MPI_Request, slots> sends_;
  std::array<MPI_Request, slots> receives_;
  int64_t sent_ = 0;
  int64_t released_ = 0;
};

}  // namespace

// std::atomic's own wait has no timeout and does not reach across processes.
void EventCount::notify() {
  ++epoch_;
  if (sleepers_ > 0) syscall(SYS_futex, &epoch_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void EventCount::wait(uint32_t seen, double seconds) {
  const auto nanoseconds = static_cast<int64_t>(seconds * 1e9);
  const timespec timeout{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  ++sleepers_;
  syscall(SYS_futex, &epoch_, FUTEX_WAIT, seen, &timeout, nullptr, 0);
  --sleepers_;
}

std::unique_ptr<Link> make_shared_link(int peer, int64_t slot_bytes, Ring& out, Ring& in,
                                       EventCount& peer_wakeup) {
  return std::make_unique<SharedLink>(peer, slot_bytes, out, in, peer_wakeup);
}

std::unique_ptr<Link> make_message_link(int peer, int64_t slot_bytes, MPI_Comm communicator,
                                        int rank_in_communicator, int tag) {
  return std::make_unique<MessageLink>(peer, slot_bytes, communicator, rank_in_communicator, tag);
}

}  // namespace triax::runtime::mpi
