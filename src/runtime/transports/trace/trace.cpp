#include "runtime/transports/trace/trace.h"

#include "runtime/comm/transport.h"

namespace triax::runtime {
namespace {

class TraceGroup final : public Group {
 public:
  TraceGroup(int rank, int size, Traffic* traffic) : rank_(rank), size_(size), traffic_(traffic) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  std::string node() const override { return "local"; }

  void run(const Collective& collective, Stream& /*stream*/) override {
    check_call(collective, *this);
    if (traffic_ == nullptr || size_ == 1) return;
    const int passes = collective.kind == Collective::Kind::all_reduce ? 2 : 1;
    ++traffic_->collectives;
    for (const Tensor& tensor : collective.tensors) {
      traffic_->sent_bytes += passes * tensor.bytes() * (size_ - 1) / size_;
    }
  }

  Event start(Collective collective, Stream& stream) override {
    run(collective, stream);
    return {};
  }

  Event exchange(std::vector<Message> messages, Stream& /*stream*/) override {
    check_call(messages, *this);
    for (const Message& message : messages) {
      if (traffic_ == nullptr || message.direction != Message::Direction::send) continue;
      ++traffic_->messages;
      traffic_->sent_bytes += message.tensor.bytes();
    }
    return {};
  }

  std::vector<std::string> gather_bytes(std::string_view bytes) override {
    return std::vector<std::string>(size_, std::string(bytes));
  }

  std::unique_ptr<Group> split(int /*color*/, int /*key*/, std::string /*name*/) override {
    return make_trace_group(0, 1);
  }

 private:
  int rank_;
  int size_;
  Traffic* traffic_;
};

}  // namespace

std::unique_ptr<Group> make_trace_group(int rank, int size, Traffic* traffic) {
  return std::make_unique<TraceGroup>(rank, size, traffic);
}

}  // namespace triax::runtime
