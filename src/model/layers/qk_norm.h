// RMS normalisation of a rank's queries or keys, in place: of each head, or of all heads together.
// For the second, or in an exact run, every tensor rank gathers and normalises all heads.
#pragma once

#include <string>
#include <vector>

#include "model/layers/layer_norm.h"

namespace triax::model {

class QkNorm {
 public:
  struct Saved {
    runtime::Buffer input;
    LayerNorm::Saved norm;
  };

  // `width` counts the heads of all ranks.
  QkNorm(const Context& context, const std::string& name, int64_t width);

  // Both take [tokens, the rank's heads].
  void forward(const Tensor& values, Saved& saved) const;
  void backward_input(const Tensor& gradient, Saved& saved) const;
  void backward_weights(const Saved& saved) const { norm_.backward_weights(saved.norm); }

  std::vector<Parameter*> parameters() { return norm_.parameters(); }

 private:
  // A dense copy with the heads that this rank normalises, and the way back.
  runtime::Buffer gather(const Tensor& own) const;
  void scatter(const Tensor& rows, const Tensor& own) const;
  // With a row for each run of columns that is normalised.
  Tensor as_rows(const Tensor& heads) const {
    return heads.reshape(heads.size() / row_width_, row_width_);
  }

  const Context& context_;
  int64_t row_width_;
  int gathered_ranks_;
  LayerNorm norm_;
};

}  // namespace triax::model
