// One tensor to or from one peer, a slot at a time. Even an empty one takes a slot, so that the
// receiver can check its size.
#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "runtime/comm/transport.h"
#include "runtime/transports/mpi/transfer.h"

namespace triax::runtime::mpi {
namespace {

class MessageTransfer final : public Transfer {
 public:
  MessageTransfer(const Connections& group, const Message& message)
      : group_(group),
        link_(*group.message_links[message.peer]),
        tensor_(message.tensor.flat()),
        sends_(message.direction == Message::Direction::send),
        pieces_(std::max<int64_t>(1, ceil_div(tensor_.bytes(), link_.slot_bytes()))) {}

  bool advance(Stream& stream) override {
    if (moved_ == pieces_) {
      is_done_ = !sends_ || link_.is_flushed();
      return is_done_;
    }
    Slot* slot = sends_ ? link_.free_slot() : link_.arrived();
    if (slot == nullptr) return false;
    const int64_t step = link_.slot_bytes() / size_of(tensor_.dtype);
    const int64_t first = moved_++ * step;
    const Tensor piece = tensor_.slice_cols(first, std::min(step, tensor_.size() - first));
    const Tensor staged = Tensor::dense(slot->data(), piece.dtype, 1, piece.size());
    if (!sends_) check(*slot);
    if (piece.size() > 0) stream.run(sends_ ? Copy{piece, staged} : Copy{staged, piece});
    stream.synchronize();
    if (sends_) {
      *slot = {.elements = tensor_.size(), .dtype = tensor_.dtype};
      link_.send(piece.bytes());
    } else {
      link_.release();
    }
    return true;
  }

  bool is_done() const override { return is_done_; }
  std::vector<int> awaited() override { return {link_.peer()}; }
  bool needs_polling() const override { return link_.needs_polling(); }

 private:
  void check(const Slot& slot) const {
    if (slot.elements == tensor_.size() && slot.dtype == tensor_.dtype) return;
    throw Error(different_message(group_.name, link_.peer(),
                                  Tensor::dense(nullptr, slot.dtype, 1, slot.elements),
                                  group_.members[group_.rank], tensor_));
  }

  const Connections& group_;
  Link& link_;
  Tensor tensor_;
  bool sends_;
  int64_t pieces_;
  int64_t moved_ = 0;
  bool is_done_ = false;
};

}  // namespace

std::shared_ptr<Transfer> make_message_transfer(const Connections& group, const Message& message) {
  return std::make_shared<MessageTransfer>(group, message);
}

}  // namespace triax::runtime::mpi
