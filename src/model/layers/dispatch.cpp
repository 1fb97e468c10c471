#include "model/layers/dispatch.h"

#include <algorithm>
#include <utility>

#include "runtime/comm/all_to_all.h"
#include "runtime/comm/host.h"

namespace triax::model {

Dispatch::Dispatch(const Context& context, const std::vector<int64_t>& counts, int64_t capacity)
    : context_(&context), starts_{0} {
  runtime::Group& ranks = context.expert_ranks;
  const int64_t experts = std::ssize(counts);
  std::vector<double> own(counts.begin(), counts.end());
  own.push_back(static_cast<double>(capacity));
  const std::vector<double> all = runtime::concatenate_over(ranks, own);
  const auto told = [&](int rank, int64_t index) {
    return static_cast<int64_t>(all[rank * own.size() + index]);
  };
  int64_t sorted = 0;
  for (int receiver = 0; receiver < ranks.size(); ++receiver) {
    const Range held = even_part(experts, ranks.size(), receiver);
    Range rows;
    for (int64_t expert = held.begin; expert < held.end; ++expert) {
      for (int sender = 0; sender < ranks.size(); ++sender) {
        rows = {rows.end, rows.end + told(sender, expert)};
        if (sender == ranks.rank() || receiver == ranks.rank())
          runs_.push_back({sender, receiver, sorted, rows});
      }
      sorted += counts[expert];
      if (receiver == ranks.rank()) starts_.push_back(rows.end);
    }
    rounds_ =
        std::max(rounds_, ceil_div(rows.end, capacities_.emplace_back(told(receiver, experts))));
  }
}

std::vector<int64_t> Dispatch::starts(int64_t round) const {
  const Range rows = rows_in(round, context_->expert_ranks.rank());
  std::vector<int64_t> within = starts_;
  for (int64_t& start : within) start = std::clamp(start, rows.begin, rows.end) - rows.begin;
  return within;
}

void Dispatch::move(Direction direction, int64_t round, const Tensor& sorted,
                    const Tensor& lined_up) const {
  using enum runtime::Message::Direction;
  const bool sends_sorted = direction == Direction::to_experts;
  const int own = context_->expert_ranks.rank();
  std::vector<runtime::Message> pieces;
  for (const Run& run : runs_) {
    const Range all = rows_in(round, run.receiver);
    const Range rows = intersect(run.lined_up, all);
    if (rows.empty()) continue;
    if (run.sender == own) {
      pieces.push_back(
          {sends_sorted ? send : receive, run.receiver,
           sorted.slice_rows(run.sorted + rows.begin - run.lined_up.begin, rows.size())});
    }
    if (run.receiver == own) {
      pieces.push_back({sends_sorted ? receive : send, run.sender,
                        lined_up.slice_rows(rows.begin - all.begin, rows.size())});
    }
  }
  runtime::all_to_all(context_->expert_ranks, std::move(pieces), context_->stream);
}

}  // namespace triax::model
