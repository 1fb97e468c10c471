#include "runtime/transports/checked_group.h"

#include <gtest/gtest.h>

#include <chrono>
#include <exception>
#include <thread>

#include "base/error.h"
#include "base/hash.h"
#include "base/random.h"
#include "runtime/comm/transport.h"

namespace triax::testing {
namespace {

using namespace runtime;

// One time in four, for up to 100 microseconds.
void maybe_delay(uint64_t bits) {
  if (bits % 4 == 0) std::this_thread::sleep_for(std::chrono::microseconds(bits / 4 % 100));
}

// All bits set is a NaN in both fp32 and bf16.
void poison(const Tensor& tensor, Stream& stream) {
  if (tensor.size() > 0) stream.upload(std::string(tensor.bytes(), '\xff').data(), tensor);
}

uint64_t hash_of_contents(const Tensor& tensor, Stream& stream) {
  std::string bytes(tensor.bytes(), '\0');
  if (tensor.size() > 0) stream.download(tensor, bytes.data());
  return hash_bytes(bytes);
}

void poison_scattered(const Collective& collective, int own, int ranks, Stream& stream) {
  if (collective.kind != Collective::Kind::reduce_scatter) return;
  for (const Tensor& tensor : collective.tensors) {
    for (int rank = 0; rank < ranks; ++rank) {
      if (rank != own) poison(tensor.part(rank, ranks), stream);
    }
  }
}

class CheckedGroup final : public Group {
 public:
  CheckedGroup(Group& inner, std::unique_ptr<Group> owned, uint64_t seed)
      : inner_(inner), owned_(std::move(owned)), key_(random_bits(seed, inner.rank())) {}

  int rank() const override { return inner_.rank(); }
  int size() const override { return inner_.size(); }
  std::string node() const override { return inner_.node(); }

  void run(const Collective& collective, Stream& stream) override {
    enter(collective, false);
    inner_.run(collective, stream);
    poison_scattered(collective, rank(), size(), stream);
  }

  Event start(Collective collective, Stream& stream) override {
    enter(collective, true);
    return watch(inner_.start(collective, stream),
                 [collective, own = rank(), ranks = size(), &stream] {
                   poison_scattered(collective, own, ranks, stream);
                 });
  }

  Event exchange(std::vector<Message> messages, Stream& stream) override {
    check_call(messages, *this);
    if (messages.empty()) return {};
    maybe_delay(draw());
    std::vector<std::pair<Tensor, uint64_t>> sent;
    for (const Message& message : messages) {
      if (message.direction == Message::Direction::send) {
        sent.emplace_back(message.tensor, hash_of_contents(message.tensor, stream));
      } else {
        poison(message.tensor, stream);
      }
    }
    return watch(inner_.exchange(std::move(messages), stream), [sent, &stream] {
      for (const auto& [tensor, hash] : sent) {
        ensure(hash_of_contents(tensor, stream) == hash,
               "a sent tensor is left alone until its wait");
      }
    });
  }

  std::vector<std::string> gather_bytes(std::string_view bytes) override {
    if (size() > 1) maybe_delay(draw());
    const std::string history = fmt::format("{:016x}", history_);
    std::vector<std::string> gathered = inner_.gather_bytes(history + std::string(bytes));
    for (std::string& theirs : gathered) {
      ensure(theirs.starts_with(history), "all ranks have made the same collective calls");
      theirs.erase(0, history.size());
    }
    return gathered;
  }

  std::unique_ptr<Group> split(int color, int key, std::string name) override {
    gather_bytes({});
    std::unique_ptr<Group> child = inner_.split(color, key, std::move(name));
    Group& view = *child;
    return std::make_unique<CheckedGroup>(view, std::move(child), draw());
  }

 private:
  uint64_t draw() { return random_bits(key_, draws_++); }

  void enter(const Collective& collective, bool is_started) {
    check_call(collective, *this);
    history_ = random_bits(history_, signature_of(collective) + (is_started ? 1 : 0));
    if (size() > 1) maybe_delay(draw());
  }

  Event watch(Event event, const std::function<void()>& afterwards) {
    return make_event(
        [event = std::move(event), afterwards, bits = size() > 1 ? draw() : 1]() mutable {
          maybe_delay(bits);
          event.wait();
          afterwards();
        },
        [] {
          if (std::uncaught_exceptions() == 0) ADD_FAILURE() << "an Event was never waited for";
        });
  }

  Group& inner_;
  std::unique_ptr<Group> owned_;  // `inner_`, if a split made it
  uint64_t key_;
  uint64_t draws_ = 0;
  uint64_t history_ = 0;
};

}  // namespace

std::unique_ptr<Group> make_checked_group(Group& inner, uint64_t seed) {
  return std::make_unique<CheckedGroup>(inner, nullptr, seed);
}

}  // namespace triax::testing
