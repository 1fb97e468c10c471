#include "runtime/transports/mpi/mpi_group.h"

#include <map>

#include "runtime/comm/transport.h"

namespace triax::runtime::mpi {
namespace {

// Makes `transfer` follow the `latest` one on the same links, and take its place.
std::shared_ptr<Transfer> in_line(std::shared_ptr<Transfer> transfer,
                                  std::weak_ptr<Transfer>& latest) {
  transfer->after = latest.lock();
  latest = transfer;
  return transfer;
}

class MpiGroup final : public Group {
 public:
  MpiGroup(Fabric& fabric, Driver& driver, const Wiring& wiring)
      : fabric_(fabric), driver_(driver), wiring_(wiring) {}
  ~MpiGroup() override { driver_.abandon(wiring_); }

  int rank() const override { return wiring_.rank; }
  int size() const override { return wiring_.size(); }
  std::string node() const override { return fabric_.node(); }

  void run(const Collective& collective, Stream& stream) override {
    if (size() == 1) return;
    stream.synchronize();
    driver_.run(call_for(collective), &stream);
  }

  Event start(Collective collective, Stream& stream) override {
    if (size() == 1) return {};
    return launch(call_for(std::move(collective)), stream);
  }

  Event exchange(std::vector<Message> messages, Stream& stream) override {
    if (messages.empty()) return {};
    check_call(messages, *this);
    Call call{"an exchange", &wiring_};
    for (const Message& message : messages) {
      call.transfers.push_back(in_line(make_message_transfer(wiring_, message),
                                       latest_message_[{message.peer, message.direction}]));
    }
    return launch(call, stream);
  }

  std::vector<std::string> gather_bytes(std::string_view bytes) override {
    if (size() == 1) return {std::string(bytes)};
    const auto gathering = std::make_shared<Gathering>(wiring_, bytes);
    driver_.run({"a gathering of bytes", &wiring_, {gathering}}, nullptr);
    return gathering->take_result();
  }

  std::unique_ptr<Group> split(int color, int key, std::string name) override {
    // This also waits for all ranks, so the blocking calls that follow are short.
    const std::vector<int> ranks = ranks_of_split(*this, color, key);
    const Wiring* wiring = nullptr;
    driver_.run_blocking("forming a group",
                         [&] { wiring = &fabric_.split(wiring_, ranks, std::move(name)); });
    return make_mpi_group(fabric_, driver_, *wiring);
  }

 private:
  Call call_for(Collective collective) {
    check_call(collective, *this);
    const char* operation = name_of(collective.kind);
    auto transfer = make_collective_transfer(wiring_, std::move(collective));
    return {operation, &wiring_, {in_line(std::move(transfer), latest_collective_)}};
  }

  Event launch(const Call& call, Stream& stream) {
    stream.synchronize();
    driver_.start(call, stream);
    return make_event([&driver = driver_, call, &stream] { driver.wait(call, stream); },
                      [&driver = driver_, call] { driver.abandon(call); });
  }

  Fabric& fabric_;
  Driver& driver_;
  const Wiring& wiring_;
  std::weak_ptr<Transfer> latest_collective_;
  std::map<std::pair<int, Message::Direction>, std::weak_ptr<Transfer>> latest_message_;
};

}  // namespace

std::unique_ptr<Group> make_mpi_group(Fabric& fabric, Driver& driver, const Wiring& wiring) {
  return std::make_unique<MpiGroup>(fabric, driver, wiring);
}

}  // namespace triax::runtime::mpi
