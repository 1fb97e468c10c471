// A mixture of experts in the place of a block's MLP: each token's output is the weighted sum of
// those of the MLPs that the router picks for it.
//
// What the experts compute in the first round of a Dispatch is kept for the backward pass. Later
// rounds reuse its memory and are computed again, so the gradients of the weights cannot wait for a
// pass of their own.
#pragma once

#include <string>
#include <vector>

#include "model/layers/dispatch.h"
#include "model/layers/expert_linear.h"
#include "model/layers/linear.h"
#include "model/layers/router.h"

namespace triax::model {

// The rows that a rank's experts take in one round, where each rank has `tokens` tokens.
int64_t expert_capacity(const ExpertConfig& experts, int64_t tokens, int expert_ranks);

class Experts {
 public:
  struct Saved {
    Router::Saved router;
    runtime::Buffer tokens;  // int32, [1, picks]: the token of each pick, once they are sorted
    runtime::Buffer places;  // int32, [tokens, experts per token]: where each pick is then
    Dispatch dispatch;
    runtime::Buffer input;    // [capacity, hidden]
    runtime::Buffer up;       // [capacity, the rank's columns]
    runtime::Buffer outputs;  // [picks, hidden], sorted
  };

  Experts(const Context& context, const std::string& name, int64_t block);

  // These are as Mlp's, but for the gradients of the weights, to which backward_input adds.
  void expand(const Tensor& input, Saved& saved, const MicroBatch& batch) const;
  runtime::Buffer project(const Saved& saved, const Bypass& bypass) const;
  runtime::Buffer backward_input(const Tensor& input, const Tensor& d_output, Saved saved,
                                 const MicroBatch& batch) const;

  std::vector<Parameter*> parameters() {
    return join({{&router_.weight}, up_.parameters(), down_.parameters()});
  }

 private:
  // Gives the picks of each expert.
  std::vector<int64_t> sort_picks(Saved& saved) const;
  // From the sorted inputs to saved.up.
  void receive_and_expand(const Tensor& sorted, int64_t round, const Saved& saved) const;
  // Replaces the gradients of the experts' outputs, in saved.outputs, with those of their inputs.
  void backward_rounds(const Tensor& input, const Saved& saved) const;
  // Sums the rows of saved.outputs for each token, and over tensor ranks.
  runtime::Buffer mix(const Saved& saved, const Tensor& weights) const;
  bool is_spread() const { return context_.expert_ranks.size() > 1; }

  const Context& context_;
  int64_t width_;  // of an expert, on this tensor rank
  Router router_;
  ExpertLinear up_;
  ExpertLinear down_;
};

}  // namespace triax::model
