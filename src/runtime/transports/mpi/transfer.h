// Communication cut into steps that never block, so that one thread can drive many at once.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/comm/group.h"
#include "runtime/transports/mpi/fabric.h"

namespace triax::runtime::mpi {

class Transfer {
 public:
  virtual ~Transfer() = default;

  // Takes the next step if it can, and tells whether it did.
  virtual bool advance(Stream& stream) = 0;
  virtual bool is_done() const = 0;

  // The world ranks that hold up the next step.
  virtual std::vector<int> awaited() = 0;
  virtual bool needs_polling() const = 0;

  // The earlier transfer on the same links, until that is done.
  std::shared_ptr<Transfer> after;
};

std::shared_ptr<Transfer> make_collective_transfer(const Connections& group, Collective collective);
std::shared_ptr<Transfer> make_message_transfer(const Connections& group, const Message& message);

// Each rank's bytes, by MPI's own non-blocking collectives, in rounds that fit its 32-bit counts.
class ByteGather final : public Transfer {
 public:
  ByteGather(const Connections& group, std::string_view bytes);

  bool advance(Stream& stream) override;
  bool is_done() const override { return is_done_; }
  std::vector<int> awaited() override;
  bool needs_polling() const override { return true; }

  std::vector<std::string> take_result() { return std::move(gathered_); }

 private:
  void post_first_round();
  void post_next_round();
  void collect_round();

  const Connections& group_;
  std::string own_;
  std::vector<std::string> gathered_;
  std::vector<int64_t> lengths_;  // empty until the first round ends
  std::string round_;             // each rank's piece
  std::vector<int> counts_;
  std::vector<int> offsets_;
  MPI_Request request_ = MPI_REQUEST_NULL;
  bool is_done_ = false;
};

}  // namespace triax::runtime::mpi
