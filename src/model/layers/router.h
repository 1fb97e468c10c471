// Chooses each token's experts. Every tensor rank does so for all of the rank's tokens.
//
// In training it adds two terms to the loss, each a mean over tokens and layers. The balancing term
// of a sequence is experts × Σ (an expert's picks per token × its mean probability). It uses no
// other sequence, so neither the micro-batch nor the layout changes it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/layers/layer.h"

namespace triax::model {

class Router {
 public:
  struct Saved {
    runtime::Buffer logits;              // fp32, [tokens, experts]
    runtime::Buffer picks;               // int32, [tokens, experts per token]
    runtime::Buffer weights;             // fp32, as picks
    std::vector<int32_t> picks_on_host;  // empty in a dry run
  };

  Router(const Context& context, const std::string& name, int64_t block);

  // Waits for the device.
  void forward(const Tensor& input, Saved& saved) const;
  // Adds to the weight's gradient, and to `d_input`, which has the rank's own rows.
  void backward(const Tensor& input, const Tensor& d_weights, const Tensor& d_input,
                const Saved& saved, const MicroBatch& batch) const;

  Parameter weight;

 private:
  runtime::Route operation(const Saved& saved) const;
  // For each token, its sequence within the micro-batch, or -1 if it is padding.
  std::vector<int32_t> sequences_of_tokens(const MicroBatch& batch) const;
  // As RouteBackward has them, with a row for each sequence. Collective over context ranks.
  std::vector<float> count_loads(const std::vector<int32_t>& sequences, const Saved& saved,
                                 const MicroBatch& batch) const;
  void add_losses(const Tensor& losses, RouterTotals& totals) const;

  const Context& context_;
  int64_t block_;
};

}  // namespace triax::model
