#include "runtime/transports/threads/channel.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "runtime/comm/transport.h"

namespace triax::runtime::threads {
namespace {

// Below this, doing every rank's part is quicker than waking the ranks to do their own.
constexpr int64_t small_collective_bytes = 32 << 10;

bool is_small(const Collective& collective) {
  int64_t bytes = 0;
  for (const Tensor& tensor : collective.tensors) bytes += tensor.bytes();
  return bytes <= small_collective_bytes;
}

// Completes this rank's part of each tensor, in the memory of all ranks.
void do_part(const std::vector<Collective>& calls, int rank, int64_t piece_bytes, Stream& stream) {
  const Collective& own = calls[rank];
  const int64_t ranks = std::ssize(calls);
  std::vector<Tensor> terms(1 + ranks);  // any total comes first
  const std::span<Tensor> pieces = std::span(terms).subspan(1);
  for (size_t index = 0; index < own.tensors.size(); ++index) {
    const Range part = even_part(own.tensors[index].size(), ranks, rank);
    const int64_t step = piece_bytes / size_of(own.tensors[index].dtype);
    for (int64_t first = part.begin; first < part.end; first += step) {
      for (int other = 0; other < ranks; ++other) {
        pieces[other] =
            calls[other].tensors[index].flat().slice_cols(first, std::min(step, part.end - first));
      }
      if (!own.totals.empty()) {
        terms[0] = own.totals[index].slice_cols(first - part.begin, pieces[rank].cols);
        stream.run(Sum{terms, terms[0]});
      } else if (own.kind != Collective::Kind::all_gather) {
        stream.run(Sum{pieces, pieces[rank]});
      }
      if (own.kind == Collective::Kind::reduce_scatter) continue;
      for (int other = 0; other < ranks; ++other) {
        if (other != rank) stream.run(Copy{pieces[rank], pieces[other]});
      }
    }
  }
}

}  // namespace

Channel::Channel(Job& job, std::vector<int> members, std::string name)
    : job_(job), members_(std::move(members)), name_(std::move(name)), states_(members_.size()) {}

int64_t Channel::arrive(Lock& lock, int rank, Collective collective, bool in_background,
                        Stream& stream) {
  job_.begin(lock, members_[rank], name_of(collective.kind), name_);
  const int64_t number = states_[rank].collectives++;
  const uint64_t signature = signature_of(collective);
  if (number - completed_ == std::ssize(pending_)) {
    pending_.push_back({.calls = std::vector<Collective>(size()),
                        .parts = std::vector<PartState>(size(), PartState::absent),
                        .first_rank = rank,
                        .signature = signature});
  }
  PendingCollective& current = pending_[number - completed_];
  if (signature != current.signature) {
    job_.fail(lock, different_collectives(name_, members_[rank], members_[current.first_rank]));
  }
  current.calls[rank] = std::move(collective);
  current.parts[rank] = in_background ? PartState::background : PartState::foreground;
  if (++current.arrivals < size() || number > completed_) return number;
  if (is_small(current.calls[rank])) {
    do_parts(lock, 0, size(), stream);
  } else {
    wake_workers();
  }
  return number;
}

void Channel::work_through(Lock& lock, int rank, int64_t number, Stream& stream) {
  const auto awaited = [&] { return awaited_ranks(); };
  job_.wait(
      lock, members_[rank],
      [&] { return is_complete(number) || is_due(rank, PartState::foreground); }, awaited);
  if (!is_complete(number)) do_parts(lock, rank, 1, stream);
  job_.wait(lock, members_[rank], [&] { return is_complete(number); }, awaited);
}

void Channel::await_collective(Lock& lock, int rank, int64_t number, Collective::Kind kind) {
  job_.begin(lock, members_[rank], name_of(kind), name_);
  job_.wait(
      lock, members_[rank], [&] { return is_complete(number); }, [&] { return awaited_ranks(); });
}

void Channel::serve(Lock& lock, int rank, Stream& stream) {
  PerRankState& state = states_[rank];
  while (true) {
    state.work_due.wait(lock,
                        [&] { return state.has_left || is_due(rank, PartState::background); });
    if (state.has_left) return;
    do_parts(lock, rank, 1, stream);
  }
}

bool Channel::is_due(int rank, PartState state) const {
  return !pending_.empty() && pending_[0].arrivals == size() && pending_[0].parts[rank] == state;
}

void Channel::wake_workers() {
  for (int rank = 0; rank < size(); ++rank) {
    if (is_due(rank, PartState::foreground)) job_.wake(members_[rank]);
    if (is_due(rank, PartState::background)) states_[rank].work_due.notify_one();
  }
}

void Channel::do_parts(Lock& lock, int first_rank, int count, Stream& stream) {
  PendingCollective& current = pending_[0];
  std::fill_n(current.parts.begin() + first_rank, count, PartState::under_way);
  job_.run_unlocked(lock, [&] {
    for (int rank = first_rank; rank < first_rank + count; ++rank) {
      do_part(current.calls, rank, job_.piece_bytes(), stream);
    }
    stream.synchronize();
  });
  std::fill_n(current.parts.begin() + first_rank, count, PartState::done);
  if (std::ranges::count(current.parts, PartState::done) < size()) return;
  pending_.pop_front();
  ++completed_;
  for (const int member : members_) job_.wake(member);
  wake_workers();
}

std::vector<int> Channel::awaited_ranks() const {
  std::vector<int> awaited;
  if (pending_.empty()) return awaited;
  const PendingCollective& current = pending_[0];
  for (int rank = 0; rank < size(); ++rank) {
    const PartState state = current.parts[rank];
    if (current.arrivals < size() ? state == PartState::absent : state != PartState::done) {
      awaited.push_back(members_[rank]);
    }
  }
  return awaited;
}

std::shared_ptr<PendingExchange> Channel::post(Lock& lock, int rank,
                                               const std::vector<Message>& messages,
                                               Stream& stream) {
  job_.begin(lock, members_[rank], "an exchange", name_);
  auto pending = std::make_shared<PendingExchange>(PendingExchange{.rank = rank});
  std::vector<std::pair<PostedMessage, PostedMessage>> matches;
  for (const Message& message : messages) {
    pending->peers.push_back(members_[message.peer]);
    ++states_[rank].undelivered;
    const bool sends = message.direction == Message::Direction::send;
    auto& queue = unmatched_[sends ? std::pair(rank, message.peer) : std::pair(message.peer, rank)];
    const PostedMessage own{message, pending};
    if (queue.empty() || queue[0].message.direction == message.direction) {
      queue.push_back(own);
      continue;
    }
    matches.push_back(sends ? std::pair(own, queue[0]) : std::pair(queue[0], own));
    queue.pop_front();
  }
  for (const auto& [sent, expected] : matches) deliver(lock, sent, expected, stream);
  return pending;
}

void Channel::deliver(Lock& lock, const PostedMessage& sent, const PostedMessage& expected,
                      Stream& stream) {
  const Tensor& in = sent.message.tensor;
  const Tensor& out = expected.message.tensor;
  if (in.size() != out.size() || in.dtype != out.dtype) {
    job_.fail(lock, different_message(name_, members_[sent.pending->rank], in,
                                      members_[expected.pending->rank], out));
  }
  job_.run_unlocked(lock, [&] {
    if (in.size() > 0) stream.run(Copy{in.flat(), out.flat()});
    stream.synchronize();
  });
  for (const PostedMessage* posted : {&sent, &expected}) {
    PendingExchange& pending = *posted->pending;
    pending.peers.erase(std::ranges::find(pending.peers, members_[posted->message.peer]));
    --states_[pending.rank].undelivered;
    if (pending.peers.empty()) job_.wake(members_[pending.rank]);
  }
}

void Channel::await_exchange(Lock& lock, const PendingExchange& pending) {
  job_.begin(lock, members_[pending.rank], "an exchange", name_);
  job_.wait(
      lock, members_[pending.rank], [&] { return pending.peers.empty(); },
      [&] { return pending.peers; });
}

std::shared_ptr<const std::vector<std::string>> Channel::gather(Lock& lock, int rank,
                                                                std::string bytes) {
  job_.begin(lock, members_[rank], "a gathering of bytes", name_);
  if (!gathering_) gathering_ = std::make_shared<std::vector<std::string>>(size());
  auto gathered = gathering_;
  (*gathered)[rank] = std::move(bytes);
  states_[rank].is_gathering = true;
  if (std::ranges::all_of(states_, &PerRankState::is_gathering)) {
    gathering_.reset();
    for (PerRankState& state : states_) state.is_gathering = false;
    for (const int member : members_) job_.wake(member);
  }
  const auto is_done = [&] { return gathering_ != gathered; };
  job_.wait(lock, members_[rank], is_done, [&] {
    std::vector<int> awaited;
    for (int other = 0; other < size() && !is_done(); ++other) {
      if (!states_[other].is_gathering) awaited.push_back(members_[other]);
    }
    return awaited;
  });
  return gathered;
}

std::shared_ptr<Channel> Channel::child(int rank, const std::vector<int>& ranks, std::string name) {
  std::erase_if(children_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Channel>& known = children_[{states_[rank].splits++, ranks[0]}];
  if (auto channel = known.lock()) return channel;
  std::vector<int> members = ranks;
  for (int& member : members) member = members_[member];
  auto channel = std::make_shared<Channel>(job_, std::move(members), std::move(name));
  known = channel;
  return channel;
}

void Channel::leave(Lock& lock, int rank) {
  PerRankState& state = states_[rank];
  state.has_left = true;
  state.work_due.notify_one();
  if (state.collectives > completed_ || state.undelivered > 0) abandon(lock, rank);
}

}  // namespace triax::runtime::threads
