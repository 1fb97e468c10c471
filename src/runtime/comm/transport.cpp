#include "runtime/comm/transport.h"

#include <algorithm>

#include "base/error.h"
#include "base/random.h"
#include "runtime/comm/host.h"

namespace triax::runtime {

const char* name_of(Collective::Kind kind) {
  if (kind == Collective::Kind::all_reduce) return "an all-reduce";
  return kind == Collective::Kind::all_gather ? "an all-gather" : "a reduce-scatter";
}

void check_call(const Collective& collective, const Group& group) {
  for (const Tensor& tensor : collective.tensors) {
    ensure(tensor.is_dense(), "a collective's tensors are dense");
    ensure(tensor.dtype != DType::int32, "a collective's tensors are fp32 or bf16");
    ensure(collective.kind == Collective::Kind::all_reduce || tensor.size() % group.size() == 0,
           "a scattered or gathered tensor divides among the ranks");
  }
}

void check_call(const std::vector<Message>& messages, const Group& group) {
  for (const Message& message : messages) {
    ensure(message.tensor.is_dense(), "a message's tensor is dense");
    ensure(message.peer >= 0 && message.peer < group.size() && message.peer != group.rank(),
           "a message's peer is another rank of the group");
  }
}

uint64_t signature_of(const Collective& collective) {
  uint64_t hash = random_bits(0, static_cast<uint64_t>(collective.kind));
  for (const Tensor& tensor : collective.tensors) {
    hash = random_bits(random_bits(hash, static_cast<uint64_t>(tensor.dtype)), tensor.size());
  }
  return hash;
}

std::string different_collectives(const std::string& group, int rank, int other_rank) {
  return fmt::format(
      "internal error, ranks {} and {} disagree on the kind, types or sizes of a collective of the "
      "{} group",
      std::min(rank, other_rank), std::max(rank, other_rank), group);
}

std::string different_message(const std::string& group, int sender, const Tensor& sent,
                              int receiver, const Tensor& expected) {
  return fmt::format(
      "internal error, rank {} sent {} {} values in the {} group where rank {} expected {} {} "
      "values",
      sender, sent.size(), name_of(sent.dtype), group, receiver, expected.size(),
      name_of(expected.dtype));
}

std::vector<int> ranks_of_split(Group& parent, int color, int key) {
  const std::vector<double> choices =
      concatenate_over(parent, {static_cast<double>(color), static_cast<double>(key)});
  std::vector<int> ranks;
  for (int rank = 0; rank < parent.size(); ++rank) {
    if (choices[2 * rank] == color) ranks.push_back(rank);
  }
  std::ranges::stable_sort(ranks, {}, [&](int rank) { return choices[2 * rank + 1]; });
  return ranks;
}

Event make_event(std::function<void()> wait, std::function<void()> abandon) {
  struct Guard {
    std::function<void()> abandon;
    ~Guard() {
      if (abandon) abandon();
    }
  };
  auto guard = std::make_shared<Guard>();
  guard->abandon = std::move(abandon);
  return Event([guard = std::move(guard), wait = std::move(wait)] {
    wait();
    guard->abandon = nullptr;
  });
}

}  // namespace triax::runtime
