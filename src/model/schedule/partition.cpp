#include "model/schedule/partition.h"

#include <algorithm>

#include "base/error.h"

namespace triax::model {

std::vector<Range> partition_layers(int layers, int stages, double head_cost) {
  ensure(stages >= 1 && layers >= stages, "every pipeline stage can have a layer");
  if (stages == 1) return {{0, layers}};

  const int others = stages - 1;
  const auto heaviest = [&](int last) {
    return std::max(static_cast<double>(ceil_div(layers - last, others)), last + head_cost);
  };
  int last = 1;
  for (int candidate = 2; candidate <= layers - others; ++candidate) {
    if (heaviest(candidate) <= heaviest(last)) last = candidate;
  }

  const int rest = layers - last;
  std::vector<Range> blocks;
  for (int stage = 0; stage < others; ++stage) {
    const Range from_end = even_part(rest, others, others - 1 - stage);
    blocks.push_back({rest - from_end.end, rest - from_end.begin});
  }
  blocks.push_back({rest, layers});
  return blocks;
}

}  // namespace triax::model
