#include "runtime/transports/threads/channel.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "runtime/comm/transport.h"

namespace triax::runtime::threads {
namespace {

// Below this, doing every rank's share is quicker than waking the ranks to do their own.
constexpr int64_t small_collective_bytes = 32 << 10;

// A piece's sum is still in the cache when it is copied to the other ranks.
constexpr int64_t piece_bytes = 512 << 10;

bool is_small(const Collective& collective) {
  int64_t bytes = 0;
  for (const Tensor& tensor : collective.tensors) bytes += tensor.bytes();
  return bytes <= small_collective_bytes;
}

// A rank's share is its part of each tensor, in the memory of all ranks.
void do_share(const std::vector<Collective>& calls, int rank, Stream& stream) {
  const Collective& own = calls[rank];
  const int64_t ranks = std::ssize(calls);
  std::vector<Tensor> pieces(ranks);
  for (size_t index = 0; index < own.tensors.size(); ++index) {
    const Range part = even_part(own.tensors[index].size(), ranks, rank);
    const int64_t step = piece_bytes / size_of(own.tensors[index].dtype);
    for (int64_t first = part.begin; first < part.end; first += step) {
      for (int other = 0; other < ranks; ++other) {
        pieces[other] =
            calls[other].tensors[index].flat().slice_cols(first, std::min(step, part.end - first));
      }
      if (own.kind != Collective::Kind::all_gather) stream.run(Sum{pieces, pieces[rank]});
      if (own.kind == Collective::Kind::reduce_scatter) continue;
      for (int other = 0; other < ranks; ++other) {
        if (other != rank) stream.run(Copy{pieces[rank], pieces[other]});
      }
    }
  }
}

}  // namespace

Channel::Channel(Job& job, std::vector<int> members, std::string name)
    : job_(job), members_(std::move(members)), name_(std::move(name)), seats_(members_.size()) {}

int64_t Channel::arrive(Lock& lock, int rank, Collective collective, bool in_background,
                        Stream& stream) {
  job_.begin(lock, members_[rank], name_of(collective.kind), name_);
  const int64_t number = seats_[rank].collectives++;
  const uint64_t signature = signature_of(collective);
  if (number - completed_ == std::ssize(rounds_)) {
    rounds_.push_back({.calls = std::vector<Collective>(size()),
                       .shares = std::vector<Share>(size(), Share::absent),
                       .first_rank = rank,
                       .signature = signature});
  }
  Round& round = rounds_[number - completed_];
  if (signature != round.signature) {
    job_.fail(lock, different_collectives(name_, members_[rank], members_[round.first_rank]));
  }
  round.calls[rank] = std::move(collective);
  round.shares[rank] = in_background ? Share::background : Share::foreground;
  if (++round.arrivals < size() || number > completed_) return number;
  if (is_small(round.calls[rank])) {
    do_shares(lock, 0, size(), stream);
  } else {
    announce_round();
  }
  return number;
}

void Channel::work_through(Lock& lock, int rank, int64_t number, Stream& stream) {
  const auto awaited = [&] { return awaited_in_round(); };
  job_.wait(
      lock, members_[rank], [&] { return is_complete(number) || is_due(rank, Share::foreground); },
      awaited);
  if (!is_complete(number)) do_shares(lock, rank, 1, stream);
  job_.wait(lock, members_[rank], [&] { return is_complete(number); }, awaited);
}

void Channel::await_collective(Lock& lock, int rank, int64_t number, Collective::Kind kind) {
  job_.begin(lock, members_[rank], name_of(kind), name_);
  job_.wait(
      lock, members_[rank], [&] { return is_complete(number); },
      [&] { return awaited_in_round(); });
}

void Channel::serve(Lock& lock, int rank, Stream& stream) {
  Seat& seat = seats_[rank];
  while (true) {
    seat.work_due.wait(lock, [&] { return seat.has_left || is_due(rank, Share::background); });
    if (seat.has_left) return;
    do_shares(lock, rank, 1, stream);
  }
}

bool Channel::is_due(int rank, Share share) const {
  return !rounds_.empty() && rounds_[0].arrivals == size() && rounds_[0].shares[rank] == share;
}

void Channel::announce_round() {
  for (int rank = 0; rank < size(); ++rank) {
    if (is_due(rank, Share::foreground)) job_.wake(members_[rank]);
    if (is_due(rank, Share::background)) seats_[rank].work_due.notify_one();
  }
}

void Channel::do_shares(Lock& lock, int first_rank, int count, Stream& stream) {
  Round& round = rounds_[0];
  std::fill_n(round.shares.begin() + first_rank, count, Share::under_way);
  job_.touch(lock, [&] {
    for (int rank = first_rank; rank < first_rank + count; ++rank) {
      do_share(round.calls, rank, stream);
    }
    stream.synchronize();
  });
  std::fill_n(round.shares.begin() + first_rank, count, Share::done);
  if (std::ranges::count(round.shares, Share::done) < size()) return;
  rounds_.pop_front();
  ++completed_;
  for (const int member : members_) job_.wake(member);
  announce_round();
}

std::vector<int> Channel::awaited_in_round() const {
  std::vector<int> awaited;
  if (rounds_.empty()) return awaited;
  const Round& round = rounds_[0];
  for (int rank = 0; rank < size(); ++rank) {
    const Share share = round.shares[rank];
    if (round.arrivals < size() ? share == Share::absent : share != Share::done) {
      awaited.push_back(members_[rank]);
    }
  }
  return awaited;
}

std::shared_ptr<Posting> Channel::post(Lock& lock, int rank, const std::vector<Message>& messages,
                                       Stream& stream) {
  job_.begin(lock, members_[rank], "an exchange", name_);
  auto posting = std::make_shared<Posting>(Posting{.rank = rank});
  std::vector<std::pair<Letter, Letter>> matches;
  for (const Message& message : messages) {
    posting->peers.push_back(members_[message.peer]);
    ++seats_[rank].undelivered;
    const bool sends = message.direction == Message::Direction::send;
    auto& queue = unmatched_[sends ? std::pair(rank, message.peer) : std::pair(message.peer, rank)];
    const Letter own{message, posting};
    if (queue.empty() || queue[0].message.direction == message.direction) {
      queue.push_back(own);
      continue;
    }
    matches.push_back(sends ? std::pair(own, queue[0]) : std::pair(queue[0], own));
    queue.pop_front();
  }
  for (const auto& [sent, expected] : matches) deliver(lock, sent, expected, stream);
  return posting;
}

void Channel::deliver(Lock& lock, const Letter& sent, const Letter& expected, Stream& stream) {
  const Tensor& in = sent.message.tensor;
  const Tensor& out = expected.message.tensor;
  if (in.size() != out.size() || in.dtype != out.dtype) {
    job_.fail(lock, different_message(name_, members_[sent.posting->rank], in,
                                      members_[expected.posting->rank], out));
  }
  job_.touch(lock, [&] {
    if (in.size() > 0) stream.run(Copy{in.flat(), out.flat()});
    stream.synchronize();
  });
  for (const Letter* letter : {&sent, &expected}) {
    Posting& posting = *letter->posting;
    posting.peers.erase(std::ranges::find(posting.peers, members_[letter->message.peer]));
    --seats_[posting.rank].undelivered;
    if (posting.peers.empty()) job_.wake(members_[posting.rank]);
  }
}

void Channel::await_posting(Lock& lock, const Posting& posting) {
  job_.begin(lock, members_[posting.rank], "an exchange", name_);
  job_.wait(
      lock, members_[posting.rank], [&] { return posting.peers.empty(); },
      [&] { return posting.peers; });
}

std::shared_ptr<const std::vector<std::string>> Channel::gather(Lock& lock, int rank,
                                                                std::string bytes) {
  job_.begin(lock, members_[rank], "a gathering of bytes", name_);
  if (!gathering_) gathering_ = std::make_shared<std::vector<std::string>>(size());
  auto gathered = gathering_;
  (*gathered)[rank] = std::move(bytes);
  seats_[rank].is_gathering = true;
  if (std::ranges::all_of(seats_, &Seat::is_gathering)) {
    gathering_.reset();
    for (Seat& seat : seats_) seat.is_gathering = false;
    for (const int member : members_) job_.wake(member);
  }
  const auto is_done = [&] { return gathering_ != gathered; };
  job_.wait(lock, members_[rank], is_done, [&] {
    std::vector<int> awaited;
    for (int other = 0; other < size() && !is_done(); ++other) {
      if (!seats_[other].is_gathering) awaited.push_back(members_[other]);
    }
    return awaited;
  });
  return gathered;
}

std::shared_ptr<Channel> Channel::child(int rank, const std::vector<int>& ranks, std::string name) {
  std::erase_if(children_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Channel>& known = children_[{seats_[rank].splits++, ranks[0]}];
  if (auto channel = known.lock()) return channel;
  std::vector<int> members = ranks;
  for (int& member : members) member = members_[member];
  auto channel = std::make_shared<Channel>(job_, std::move(members), std::move(name));
  known = channel;
  return channel;
}

void Channel::leave(Lock& lock, int rank) {
  Seat& seat = seats_[rank];
  seat.has_left = true;
  seat.work_due.notify_one();
  if (seat.collectives > completed_ || seat.undelivered > 0) abandon(lock, rank);
}

}  // namespace triax::runtime::threads
