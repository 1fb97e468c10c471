// Brings values that a layout has spread over its ranks to the first, which also has the whole
// model. They travel in small pieces, so no rank needs memory for more.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "train/optim/zero_store.h"

namespace triax::train {

// The gradients or the master weights of one rank.
struct RankValues {
  const ZeroStore& store;
  Tensor Shard::* member;
  runtime::Stream& stream;
};

struct Difference {
  std::string name;
  double norm = 0;  // of the whole model's values
  double distance = 0;
  bool has_equal_bits = true;
};

// Both are collective, and only the first rank has `whole`. It gets a result for each parameter
// that learns, in the model's order.
std::vector<Difference> compare(runtime::Group& world, const RankValues& spread,
                                const std::optional<RankValues>& whole);
void copy_to_first_rank(runtime::Group& world, const RankValues& spread,
                        const std::optional<RankValues>& whole);

}  // namespace triax::train
