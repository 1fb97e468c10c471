// A collective over links. Each rank owns a part of every tensor: it gets that part's terms from
// all peers, adds them in rank order, and sends them the result. The parts of all tensors are
// packed into pieces of one slot each, so small tensors travel together.
#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "runtime/comm/transport.h"
#include "runtime/transports/mpi/transfer.h"

namespace triax::runtime::mpi {
namespace {

// A run of elements at the same offset in every rank's part of one tensor.
struct Segment {
  size_t tensor;
  Range range;     // within the part
  int64_t offset;  // bytes into the slot
};

struct Piece {
  std::vector<Segment> segments;
  int64_t bytes = 0;
};

// At least one, so that ranks always compare their signatures.
std::vector<Piece> cut_into_pieces(const Collective& collective, int ranks, int64_t slot_bytes) {
  std::vector<Piece> pieces(1);
  for (size_t index = 0; index < collective.tensors.size(); ++index) {
    const int64_t width = size_of(collective.tensors[index].dtype);
    const int64_t part = ceil_div(collective.tensors[index].size(), ranks);
    for (int64_t first = 0; first < part;) {
      if (pieces.back().bytes == slot_bytes) pieces.emplace_back();
      Piece& piece = pieces.back();
      const int64_t count = std::min(part - first, (slot_bytes - piece.bytes) / width);
      piece.segments.push_back({index, {first, first + count}, piece.bytes});
      piece.bytes += round_up(count * width, cache_line_bytes);
      first += count;
    }
  }
  return pieces;
}

struct Step {
  enum class Kind { send_terms, add_terms, send_result, receive_results, flush };
  Kind kind;
  int64_t piece;
};

// All ranks take the same steps. Receiving lags behind sending, so that a rank seldom waits for the
// piece that it needs. Slots are read in the order in which they were filled, and a rank that has
// sent at most three ahead always has one to read, so four slots cannot deadlock.
std::vector<Step> plan_steps(Collective::Kind kind, int64_t pieces) {
  std::vector<Step> steps;
  const auto add = [&](Step::Kind step, int64_t piece) {
    if (piece >= 0 && piece < pieces) steps.push_back({step, piece});
  };
  for (int64_t piece = 0; piece < pieces + 2; ++piece) {
    if (kind == Collective::Kind::reduce_scatter) {
      add(Step::Kind::send_terms, piece);
      add(Step::Kind::add_terms, piece - 2);
    } else if (kind == Collective::Kind::all_gather) {
      add(Step::Kind::send_result, piece);
      add(Step::Kind::receive_results, piece - 2);
    } else {
      add(Step::Kind::send_terms, piece);
      add(Step::Kind::add_terms, piece - 1);
      add(Step::Kind::send_result, piece - 1);
      add(Step::Kind::receive_results, piece - 2);
    }
  }
  add(Step::Kind::flush, 0);
  return steps;
}

class CollectiveTransfer final : public Transfer {
 public:
  CollectiveTransfer(const Connections& group, Collective collective)
      : group_(group), collective_(std::move(collective)), signature_(signature_of(collective_)) {
    for (int rank = 0; rank < group.size(); ++rank) {
      if (rank != group.rank) peers_.push_back(rank);
    }
    pieces_ = cut_into_pieces(collective_, group.size(), link(peers_[0]).slot_bytes());
    steps_ = plan_steps(collective_.kind, std::ssize(pieces_));
  }

  bool advance(Stream& stream) override {
    if (!std::ranges::all_of(peers_, [&](int peer) { return is_ready(peer); })) return false;
    const Step step = steps_[taken_];
    if (is_sending()) {
      send(pieces_[step.piece], step.kind == Step::Kind::send_result, stream);
    } else if (step.kind != Step::Kind::flush) {
      receive(pieces_[step.piece], step.kind == Step::Kind::add_terms, stream);
    }
    ++taken_;
    return true;
  }

  bool is_done() const override { return taken_ == steps_.size(); }

  std::vector<int> awaited() override {
    std::vector<int> ranks;
    for (const int peer : peers_) {
      if (!is_ready(peer)) ranks.push_back(link(peer).peer());
    }
    return ranks;
  }

  bool needs_polling() const override {
    return std::ranges::any_of(peers_, [&](int peer) { return link(peer).needs_polling(); });
  }

 private:
  Link& link(int peer) const { return *group_.collective_links[peer]; }

  bool is_sending() const {
    const Step::Kind kind = steps_[taken_].kind;
    return kind == Step::Kind::send_terms || kind == Step::Kind::send_result;
  }

  bool is_ready(int peer) const {
    if (steps_[taken_].kind == Step::Kind::flush) return link(peer).is_flushed();
    return (is_sending() ? link(peer).free_slot() : link(peer).arrived()) != nullptr;
  }

  // The segment in `owner`'s part. The last parts of an all-reduce may be short or empty.
  Tensor view(const Segment& segment, int owner) const {
    const Tensor tensor = collective_.tensors[segment.tensor].flat();
    const int64_t base = owner * ceil_div(tensor.size(), group_.size());
    const int64_t begin = std::min(base + segment.range.begin, tensor.size());
    return tensor.slice_cols(begin, std::min(segment.range.size(), tensor.size() - begin));
  }

  static Tensor staged(Slot& slot, const Segment& segment, const Tensor& like) {
    return Tensor::dense(slot.data() + segment.offset, like.dtype, 1, like.size());
  }

  void send(const Piece& piece, bool own_part, Stream& stream) {
    for (const int peer : peers_) {
      Slot& slot = *link(peer).free_slot();
      slot.signature = signature_;
      for (const Segment& segment : piece.segments) {
        const Tensor in = view(segment, own_part ? group_.rank : peer);
        if (in.size() > 0) stream.run(Copy{in, staged(slot, segment, in)});
      }
      stream.synchronize();
      link(peer).send(piece.bytes);
    }
  }

  void receive(const Piece& piece, bool adds, Stream& stream) {
    std::vector<Slot*> slots(group_.size());
    for (const int peer : peers_) {
      slots[peer] = link(peer).arrived();
      if (slots[peer]->signature == signature_) continue;
      throw Error(
          different_collectives(group_.name, group_.members[group_.rank], link(peer).peer()));
    }
    for (const Segment& segment : piece.segments) {
      if (adds) {
        add_terms(segment, slots, stream);
        continue;
      }
      for (const int peer : peers_) {
        const Tensor out = view(segment, peer);
        if (out.size() > 0) stream.run(Copy{staged(*slots[peer], segment, out), out});
      }
    }
    stream.synchronize();
    for (const int peer : peers_) link(peer).release();
  }

  void add_terms(const Segment& segment, const std::vector<Slot*>& slots, Stream& stream) const {
    const Tensor own = view(segment, group_.rank);
    if (own.size() == 0) return;
    std::vector<Tensor> terms(slots.size(), own);
    for (const int peer : peers_) terms[peer] = staged(*slots[peer], segment, own);
    if (collective_.totals.empty()) return stream.run(Sum{terms, own});
    terms.insert(terms.begin(),
                 collective_.totals[segment.tensor].slice_cols(segment.range.begin, own.cols));
    stream.run(Sum{terms, terms[0]});
  }

  const Connections& group_;
  Collective collective_;
  uint64_t signature_;
  std::vector<int> peers_;
  std::vector<Piece> pieces_;
  std::vector<Step> steps_;
  size_t taken_ = 0;
};

}  // namespace

std::shared_ptr<Transfer> make_collective_transfer(const Connections& group,
                                                   Collective collective) {
  return std::make_shared<CollectiveTransfer>(group, std::move(collective));
}

}  // namespace triax::runtime::mpi
