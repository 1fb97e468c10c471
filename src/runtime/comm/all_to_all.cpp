#include "runtime/comm/all_to_all.h"

#include <utility>

#include "base/error.h"

namespace triax::runtime {

void all_to_all(Group& group, std::vector<Message> pieces, Stream& stream) {
  std::vector<Tensor> sent;
  std::vector<Tensor> received;
  std::erase_if(pieces, [](const Message& piece) { return piece.tensor.size() == 0; });
  for (const auto& [direction, peer, tensor] : pieces) {
    if (peer != group.rank()) continue;
    (direction == Message::Direction::send ? sent : received).push_back(tensor);
  }
  ensure(sent.size() == received.size(), "a rank receives what it sends to itself");
  std::erase_if(pieces, [&](const Message& piece) { return piece.peer == group.rank(); });
  Event done = pieces.empty() ? Event() : group.exchange(std::move(pieces), stream);
  for (size_t i = 0; i < sent.size(); ++i) {
    if (sent[i].data != received[i].data) stream.run(Copy{sent[i], received[i]});
  }
  done.wait();
}

}  // namespace triax::runtime
