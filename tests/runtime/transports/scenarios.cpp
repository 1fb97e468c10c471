#include "runtime/transports/scenarios.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <fstream>
#include <thread>

#include "base/error.h"
#include "base/progress.h"
#include "base/random.h"
#include "runtime/comm/host.h"

namespace triax::testing {
namespace {

using namespace runtime;

using Kind = Collective::Kind;
constexpr auto send = Message::Direction::send;
constexpr auto receive = Message::Direction::receive;

// More bytes than any link can stage, and divisible among one to four ranks.
constexpr int64_t large_count = 2'400'012;

// Signs and magnitudes vary, so a sum in another order has other bits.
float term(DType dtype, int rank, int64_t index) {
  const uint32_t bits = mix32(static_cast<uint32_t>(index * 8 + rank));
  const uint32_t kept = dtype == DType::bf16 ? 0x87ff0000U : 0x87ffffffU;
  return std::bit_cast<float>((bits & kept) | 0x38000000U);
}

// A host tensor of one rank's terms. `salt` tells the tensors of one call apart.
class Values {
 public:
  Values(DType dtype, int64_t count, int rank, int salt = 0)
      : bytes_(count * size_of(dtype)),
        tensor_(Tensor::dense(bytes_.data(), dtype, 1, count)),
        salt_(salt) {
    for (int64_t i = 0; i < count; ++i) {
      const float value = term(dtype, rank, i + salt);
      if (dtype == DType::bf16) {
        tensor_.row<Bf16>(0)[i] = to_bf16(value);
      } else {
        tensor_.row<float>(0)[i] = value;
      }
    }
  }
  Values(Values&&) = default;

  const Tensor& tensor() const { return tensor_; }

  // Part `index` of `parts` must be the sum of the terms of `ranks`, in that order.
  void expect(const std::vector<int>& ranks, int index = 0, int parts = 1) const {
    const DType dtype = tensor_.dtype;
    const int64_t count = tensor_.size() / parts;
    for (int64_t i = index * count; i < (index + 1) * count; ++i) {
      float sum = 0;
      for (const int rank : ranks) sum += term(dtype, rank, i + salt_);
      const bool is_bf16 = dtype == DType::bf16;
      const float wanted = is_bf16 ? to_float(to_bf16(sum)) : sum;
      const float found = is_bf16 ? to_float(tensor_.row<Bf16>(0)[i]) : tensor_.row<float>(0)[i];
      if (found == wanted) continue;
      throw Error("element {} of {} is {}, not {}", i, tensor_.size(), found, wanted);
    }
  }

 private:
  std::vector<std::byte> bytes_;
  Tensor tensor_;
  int salt_;
};

std::vector<int> all_ranks(const Group& group) {
  std::vector<int> ranks(group.size());
  for (int rank = 0; rank < group.size(); ++rank) ranks[rank] = rank;
  return ranks;
}

// A collective on tensors of these lengths, in turn fp32 and bf16, which can check its results.
class Trial {
 public:
  Trial(Group& group, Kind kind, const std::vector<int64_t>& counts)
      : group_(group), collective_{kind} {
    for (int index = 0; index < std::ssize(counts); ++index) {
      values_.emplace_back(index % 2 == 0 ? DType::fp32 : DType::bf16, counts[index], group.rank(),
                           index);
      collective_.tensors.push_back(values_.back().tensor());
    }
  }

  const Collective& collective() const { return collective_; }

  void check() const {
    for (const Values& values : values_) {
      if (collective_.kind == Kind::all_reduce) {
        values.expect(all_ranks(group_));
      } else if (collective_.kind == Kind::reduce_scatter) {
        values.expect(all_ranks(group_), group_.rank(), group_.size());
      } else {
        for (const int rank : all_ranks(group_)) values.expect({rank}, rank, group_.size());
      }
    }
  }

 private:
  Group& group_;
  Collective collective_;
  std::vector<Values> values_;
};

void check_collectives(Group& group, Stream& stream) {
  for (const Kind kind : {Kind::all_reduce, Kind::reduce_scatter, Kind::all_gather}) {
    const int64_t unit = kind == Kind::all_reduce ? 1 : group.size();
    const std::vector<std::vector<int64_t>> calls = {
        {},
        {0},
        {unit, unit},
        {7 * unit, 0, 0, 33 * unit, 1001 * unit},
        {5 * unit, 140'001 * unit, large_count, 3 * unit}};
    for (const std::vector<int64_t>& counts : calls) {
      const Trial trial(group, kind, counts);
      group.run(trial.collective(), stream);
      trial.check();
    }
  }
}

// Waits in reverse, with a blocking collective behind the started ones.
void check_started_collectives(Group& group, Stream& stream) {
  const Trial first(group, Kind::reduce_scatter, {600'000, 12});
  const Trial second(group, Kind::all_reduce, {5});
  const Trial third(group, Kind::all_gather, {24, 120'000});
  const Trial last(group, Kind::all_reduce, {77});
  std::vector<Event> events;
  for (const Trial* trial : {&first, &second, &third}) {
    events.insert(events.begin(), group.start(trial->collective(), stream));
  }
  group.run(last.collective(), stream);
  for (Event& event : events) event.wait();
  for (const Trial* trial : {&first, &second, &third, &last}) trial->check();
}

// Round the ring, sends first. With two ranks, both directions go to one peer.
void check_messages(Group& group, Stream& stream) {
  const int next = (group.rank() + 1) % group.size();
  const int previous = (group.rank() + group.size() - 1) % group.size();
  std::vector<Values> sent;
  std::vector<Values> received;
  for (const int64_t count : std::vector<int64_t>{large_count / 2, 7, 0, 7, 65'536}) {
    const int salt = static_cast<int>(sent.size());
    const DType dtype = salt % 2 == 0 ? DType::fp32 : DType::bf16;
    sent.emplace_back(dtype, count, group.rank(), salt);
    received.emplace_back(dtype, count, group.rank(), salt);
  }
  std::vector<Message> sends;
  sends.reserve(sent.size() + 1);
  for (const Values& values : sent) sends.push_back({send, next, values.tensor()});
  sends.push_back({receive, previous, received[0].tensor()});
  Event first = group.exchange(sends, stream);
  for (size_t i = 1; i < received.size(); ++i) {
    group.exchange({{receive, previous, received[i].tensor()}}, stream).wait();
  }
  first.wait();
  for (const Values& values : received) values.expect({previous});
}

void check_host_channel(Group& group) {
  const auto bytes_of = [](int rank, int64_t length) {
    std::string bytes(length * rank, '\0');
    for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i % 251 + rank);
    return bytes;
  };
  for (const int64_t length : {0, 1, 248, 249, 2'200'001}) {
    const std::vector<std::string> gathered = group.gather_bytes(bytes_of(group.rank(), length));
    ensure(std::ssize(gathered) == group.size(), "every rank's bytes arrive");
    for (const int rank : all_ranks(group)) {
      ensure(gathered[rank] == bytes_of(rank, length), "bytes arrive whole and in rank order");
    }
  }
}

void check_split(Group& world, Stream& stream) {
  const auto half = world.split(world.rank() % 2, -world.rank(), "half");
  std::vector<double> members;
  for (int rank = world.size() - 1; rank >= 0; --rank) {
    if (rank % 2 == world.rank() % 2) members.push_back(rank);
  }
  ensure(concatenate_over(*half, {1.0 * world.rank()}) == members, "a split is ordered by key");
  ensure(members[half->rank()] == world.rank(), "a rank knows its index in a split");
  const auto nested = half->split(0, 0, "nested");
  ensure(nested->rank() == half->rank(), "equal keys keep their order");
  const Trial trial(*nested, Kind::all_reduce, {99});
  nested->run(trial.collective(), stream);
  trial.check();
}

// Even ranks start first and then block, on another group. Odd ranks do it the other way round.
void check_groups_in_flight(Group& world, Stream& stream) {
  const auto data = world.split(0, -world.rank(), "data");
  const auto tensor = world.split(0, world.rank(), "tensor");
  const Trial started(*data, Kind::all_reduce, {600'001});
  const Trial blocking(*tensor, Kind::all_reduce, {300'001});
  const int previous = (world.rank() + world.size() - 1) % world.size();
  const Values out(DType::fp32, large_count / 2, world.rank());
  const Values in(DType::fp32, large_count / 2, world.rank());
  const bool is_even = world.rank() % 2 == 0;
  if (!is_even) tensor->run(blocking.collective(), stream);
  Event reduced = data->start(started.collective(), stream);
  Event exchanged = world.exchange(
      {{send, (world.rank() + 1) % world.size(), out.tensor()}, {receive, previous, in.tensor()}},
      stream);
  if (is_even) tensor->run(blocking.collective(), stream);
  (is_even ? reduced : exchanged).wait();
  (is_even ? exchanged : reduced).wait();
  started.check();
  blocking.check();
  in.expect({previous});
}

// Rank 0 makes no call until rank 1 has all its results, which it learns from a file.
void check_background_progress(Group& world, Stream& stream, const Path& folder) {
  const Trial trial(world, Kind::all_reduce, {large_count / 2});
  const Values out(DType::fp32, large_count / 2, world.rank());
  const Values in(DType::fp32, large_count / 2, world.rank());
  Event reduced = world.start(trial.collective(), stream);
  Event exchanged;
  const int peer = 1 - world.rank();
  if (peer >= 0) {
    exchanged = world.exchange({{send, peer, out.tensor()}, {receive, peer, in.tensor()}}, stream);
  }
  for (const Stopwatch waited; world.rank() == 0 && !exists(folder / "done");) {
    ensure(waited.seconds() < 100, "communication proceeds before the rank waits");
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  reduced.wait();
  exchanged.wait();
  if (world.rank() == 1) std::ofstream(folder / "done").put('\n');
  trial.check();
  if (peer >= 0) in.expect({peer});
}

}  // namespace

void check_contract(Group& world, Device& device, const Path& folder) {
  const auto stream = device.open_stream(1);
  check_collectives(world, *stream);
  check_started_collectives(world, *stream);
  check_host_channel(world);
  check_split(world, *stream);
  if (world.size() == 1) return;
  check_messages(world, *stream);
  check_groups_in_flight(world, *stream);
  check_background_progress(world, *stream, folder);
}

void provoke(const std::string& fault, Group& world, Device& device,
             const std::function<void()>& freeze) {
  const auto stream = device.open_stream(1);
  const auto group = world.split(0, world.rank(), "data");
  const int rank = world.rank();
  const Values values(DType::fp32, 10, rank);
  if (fault == "refusal") {
    together(world, [&] {
      if (rank > 0) throw InputError("rank {} dislikes its input", rank);
    });
  } else if (fault == "lone_failure") {
    // The tensors are freed as the ranks unwind, with their work under way.
    const Trial trial(*group, Kind::all_reduce, {large_count});
    const Values out(DType::fp32, large_count / 2, rank);
    Event reduced = group->start(trial.collective(), *stream);
    Event sent = world.exchange({{send, (rank + 1) % 3, out.tensor()}}, *stream);
    if (rank == 1) throw InputError("the disk is full");
    reduced.wait();
    sent.wait();
  } else if (fault == "abandonment") {
    if (rank == 1) static_cast<void>(world.exchange({{receive, 0, values.tensor()}}, *stream));
  } else if (fault == "message_size") {
    if (rank == 0) group->exchange({{send, 2, values.tensor().slice_cols(0, 9)}}, *stream).wait();
    if (rank == 2) group->exchange({{receive, 0, values.tensor()}}, *stream).wait();
  } else if (fault == "collective_size") {
    group->run({Kind::all_reduce, {values.tensor().slice_cols(0, rank == 1 ? 9 : 10)}}, *stream);
  } else if (fault == "freeze") {
    // Rank 0 is the first to give up, and waits only for rank 1, which waits for rank 2.
    if (rank == 1) std::this_thread::sleep_for(std::chrono::milliseconds(200));
    if (rank == 2) freeze();
    if (rank < 2) group->exchange({{receive, rank + 1, values.tensor()}}, *stream).wait();
  } else if (fault == "deadlock") {
    group->exchange({{receive, (rank + 1) % 3, values.tensor()}}, *stream).wait();
  }
  world.gather_bytes({});
}

}  // namespace triax::testing
