// Layer or RMS normalisation of the rank's own rows. Every tensor rank has the same gain and bias.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/layers/context.h"
#include "model/layers/parameter.h"

namespace triax::model {

class LayerNorm {
 public:
  struct Saved {
    runtime::Buffer statistics;
    runtime::Buffer gradients;  // this micro-batch's: a row for the gain, and one for any bias
  };

  struct Options {
    int64_t width = 0;
    bool has_bias = false;
    bool ranks_differ = false;  // whether tensor ranks normalise different rows
  };

  // The first is for the residual stream.
  LayerNorm(const Context& context, const std::string& name);
  LayerNorm(const Context& context, const std::string& name, const Options& options);

  runtime::Buffer forward(const Tensor& input, Saved& saved) const;
  // Overwrites the output's `gradient` with the input's, and adds the optional `d_residual`.
  void backward_input(const Tensor& input, const Tensor& gradient, const Tensor& d_residual,
                      Saved& saved) const;
  void backward_weights(const Saved& saved) const;

  std::vector<Parameter*> parameters() { return present(gain_, bias_); }

 private:
  void run_with_all_rows(runtime::NormBackward op) const;

  const Context& context_;
  bool joins_rows_;
  Parameter gain_;
  std::optional<Parameter> bias_;
};

}  // namespace triax::model
