#include "runtime/transports/trace/trace.h"

#include "runtime/comm/transport.h"

namespace triax::runtime {
namespace {

class TraceGroup final : public Group {
 public:
  TraceGroup(int rank, int size) : rank_(rank), size_(size) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  std::string node() const override { return "local"; }

  void run(const Collective& collective, Stream& /*stream*/) override {
    check_call(collective, *this);
  }

  Event start(Collective collective, Stream& stream) override {
    run(collective, stream);
    return {};
  }

  Event exchange(std::vector<Message> messages, Stream& /*stream*/) override {
    check_call(messages, *this);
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
};

}  // namespace

std::unique_ptr<Group> make_trace_group(int rank, int size) {
  return std::make_unique<TraceGroup>(rank, size);
}

}  // namespace triax::runtime
