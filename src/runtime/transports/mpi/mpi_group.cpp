#include "runtime/transports/mpi/mpi_group.h"

#include <map>

#include "runtime/comm/transport.h"

namespace triax::runtime::mpi {
namespace {

// Queues `transfer` behind the `latest` one on the same links, and makes it the latest.
std::shared_ptr<Transfer> enqueue(std::shared_ptr<Transfer> transfer,
                                  std::weak_ptr<Transfer>& latest) {
  transfer->after = latest.lock();
  latest = transfer;
  return transfer;
}

class MpiGroup final : public Group {
 public:
  MpiGroup(Fabric& fabric, ProgressEngine& engine, const Connections& group)
      : fabric_(fabric), engine_(engine), group_(group) {}
  ~MpiGroup() override { engine_.abandon(group_); }

  int rank() const override { return group_.rank; }
  int size() const override { return group_.size(); }
  std::string node() const override { return fabric_.node(); }

  void run(const Collective& collective, Stream& stream) override {
    if (size() == 1) return;
    stream.synchronize();
    engine_.run(call_for(collective), &stream);
  }

  Event start(Collective collective, Stream& stream) override {
    if (size() == 1) return {};
    return launch(call_for(std::move(collective)), stream);
  }

  Event exchange(std::vector<Message> messages, Stream& stream) override {
    if (messages.empty()) return {};
    check_call(messages, *this);
    Call call{"an exchange", &group_};
    for (const Message& message : messages) {
      call.transfers.push_back(enqueue(make_message_transfer(group_, message),
                                       latest_message_[{message.peer, message.direction}]));
    }
    return launch(call, stream);
  }

  std::vector<std::string> gather_bytes(std::string_view bytes) override {
    if (size() == 1) return {std::string(bytes)};
    const auto gather = std::make_shared<ByteGather>(group_, bytes);
    engine_.run({"a gathering of bytes", &group_, {gather}}, nullptr);
    return gather->take_result();
  }

  std::unique_ptr<Group> split(int color, int key, std::string name) override {
    // This also waits for all ranks, so the blocking calls that follow are short.
    const std::vector<int> ranks = ranks_of_split(*this, color, key);
    const Connections* group = nullptr;
    engine_.run_blocking("forming a group",
                         [&] { group = &fabric_.split(group_, ranks, std::move(name)); });
    return make_mpi_group(fabric_, engine_, *group);
  }

 private:
  Call call_for(Collective collective) {
    check_call(collective, *this);
    const char* operation = name_of(collective.kind);
    auto transfer = make_collective_transfer(group_, std::move(collective));
    return {operation, &group_, {enqueue(std::move(transfer), latest_collective_)}};
  }

  Event launch(const Call& call, Stream& stream) {
    stream.synchronize();
    engine_.start(call, stream);
    return make_event([&engine = engine_, call, &stream] { engine.wait(call, stream); },
                      [&engine = engine_, call] { engine.abandon(call); });
  }

  Fabric& fabric_;
  ProgressEngine& engine_;
  const Connections& group_;
  std::weak_ptr<Transfer> latest_collective_;
  std::map<std::pair<int, Message::Direction>, std::weak_ptr<Transfer>> latest_message_;
};

}  // namespace

std::unique_ptr<Group> make_mpi_group(Fabric& fabric, ProgressEngine& engine,
                                      const Connections& group) {
  return std::make_unique<MpiGroup>(fabric, engine, group);
}

}  // namespace triax::runtime::mpi
