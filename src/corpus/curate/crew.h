// Runs a pass on all threads of all ranks.
//
// A pass is a list of lanes, which are dealt among the ranks. A lane is a stream of batches that
// are read in turn, worked on side by side, and delivered in order. A thread starts a new lane
// while there is one, and then helps with those that are open, so one large file uses all cores
// too. Ranks share results through files, and meet a few times a second to tell how they fare, so
// only a rank that has frozen can meet the transport's deadline.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/comm/host.h"

namespace triax::corpus::curate {

// Working on a batch may take this many times its size.
constexpr int64_t memory_per_batch_byte = 12;
constexpr int64_t usual_batch_bytes = int64_t{1} << 18;

struct Batch {
  virtual ~Batch() = default;

  int64_t bytes = 0;
  int64_t progress = 0;  // of its lane's weight
  std::string place;     // of its largest record, if the user is to hear that it does not fit
};

class Lane {
 public:
  virtual ~Lane() = default;

  virtual std::unique_ptr<Batch> read_batch() = 0;  // null after the last
  virtual void work_on(Batch& batch) const = 0;
  virtual void deliver_batch(Batch& batch) = 0;
  virtual void finish() = 0;  // after the last delivery
};

// `read` may run beside `deliver`, so the two must not share state.
template <typename OwnBatch>
class LaneOf : public Lane {
 protected:
  virtual bool read(OwnBatch& batch) = 0;
  virtual void work(OwnBatch& batch) const = 0;
  virtual void deliver(OwnBatch& batch) = 0;

 private:
  std::unique_ptr<Batch> read_batch() final {
    auto batch = std::make_unique<OwnBatch>();
    return read(*batch) ? std::move(batch) : nullptr;
  }
  void work_on(Batch& batch) const final { work(static_cast<OwnBatch&>(batch)); }
  void deliver_batch(Batch& batch) final { deliver(static_cast<OwnBatch&>(batch)); }
};

// Gives null if nothing is left to do for that lane.
using OpenLane = std::function<std::unique_ptr<Lane>(size_t lane)>;

// Its calls are collective. If work fails on any rank, all ranks throw that error.
class Crew {
 public:
  // `memory` is what the batches in hand may take together.
  Crew(runtime::Group& world, int threads, int64_t memory)
      : world_(world), threads_(threads), memory_(memory) {}

  int threads() const { return threads_; }
  int64_t memory() const { return memory_; }
  bool is_first() const { return world_.rank() == 0; }

  // A lane's weight is the bytes that it reads.
  void run(const std::string& label, const std::vector<int64_t>& weights, const OpenLane& open);

  // Work that takes one thread for each weight.
  void run_each(const std::string& label, const std::vector<int64_t>& weights,
                const std::function<void(size_t)>& work);

  // Work for one thread of rank 0. Every rank gets its result.
  std::string run_once(const std::string& label, const std::function<std::string()>& work);

  // Brief work for one thread of every rank.
  void run_on_all(const std::function<void()>& work) { runtime::together(world_, work); }

 private:
  runtime::Group& world_;
  int threads_;
  int64_t memory_;
};

}  // namespace triax::corpus::curate
