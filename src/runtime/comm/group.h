// The transport interface: a group of ranks that exchange tensors and bytes.
//
// All ranks of a group make the same collective calls in the same order. Every wait has the
// transport's deadline, after which it throws an Error that names the ranks that did not arrive.
// One thread, the rank's own, makes all calls on a rank's groups and events.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/tensor.h"
#include "runtime/device/device.h"

namespace triax::runtime {

// Communication that may still be under way. Its tensors are not to be touched until `wait`.
class [[nodiscard]] Event {
 public:
  Event() = default;  // already complete
  explicit Event(std::function<void()> wait) : wait_(std::move(wait)) {}

  // After this, the stream that the communication was started with may use the tensors.
  void wait() {
    if (wait_) std::exchange(wait_, nullptr)();
  }

 private:
  std::function<void()> wait_;
};

// Works in place on each of several dense fp32 or bf16 tensors. A rank's part of a tensor is
// `tensor.part(rank, size)`. Threads and MPI take sums in fp32 in rank order, so their bits do not
// depend on the transport, the timing or the tensor's size. NCCL has an order of its own.
struct Collective {
  enum class Kind {
    all_reduce,      // every rank gets the sum; any number of elements
    reduce_scatter,  // each rank's part gets the sum; its other parts become undefined
    all_gather,      // every rank gets each rank's part
  };
  Kind kind;
  std::vector<Tensor> tensors;
  // Optional, for a reduce-scatter that NCCL does not run: a vector like the rank's part of each
  // tensor. It takes the sum in the part's place, and is its first term.
  std::vector<Tensor> totals;
};

// A dense tensor to or from another rank of the group. Messages from one rank to another match in
// order, without tags. A send may not complete until its receive is posted.
struct Message {
  enum class Direction { send, receive };
  Direction direction;
  int peer;
  Tensor tensor;
};

class Group {
 public:
  virtual ~Group() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // The same for ranks that share a machine, and different otherwise.
  virtual std::string node() const = 0;

  // A collective that the rank needs at once: the calling thread and `stream` do the work.
  virtual void run(const Collective& collective, Stream& stream) = 0;

  // A collective that proceeds while the rank computes, once `stream` has done its earlier work.
  // A group's collectives, run or started, complete in the order of the calls.
  virtual Event start(Collective collective, Stream& stream) = 0;

  // Posts the messages together and returns; they proceed while the rank computes.
  virtual Event exchange(std::vector<Message> messages, Stream& stream) = 0;

  // The host channel: each rank's bytes, of any length, in rank order. Also a barrier.
  virtual std::vector<std::string> gather_bytes(std::string_view bytes) = 0;

  // Collective. Ranks with equal `color` form a group, ordered by `key`. `name` is for messages.
  virtual std::unique_ptr<Group> split(int color, int key, std::string name) = 0;
};

}  // namespace triax::runtime
