// Which source each sample of a run comes from. At position i the blend takes the source with the
// largest weight × max(i, 1) − taken, and the first of equals, so every batch follows the weights.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "corpus/tokens/dataset.h"

namespace triax::corpus {

// All that a checkpoint must store, with `weight` at full precision. The default is the start.
struct BlendPosition {
  struct Source {
    std::string name;
    double weight = 0;
    int64_t taken = 0;
    int64_t taken_before = 0;  // when the weights last changed; the rule counts from there

    bool operator==(const Source&) const = default;
  };

  int64_t samples = 0;          // the sum of `taken`
  std::vector<Source> sources;  // those that were removed stay, with weight 0

  bool operator==(const BlendPosition&) const = default;
};

struct Draw {
  int source = 0;     // in the list that the Blend was given
  int64_t index = 0;  // for Dataset::read

  bool operator==(const Draw&) const = default;
};

// Cheap to copy. Each rank keeps its own and steps through every sample of the global batch.
class Blend {
 public:
  // Uses the names and weights of `sources`, as Dataset::sources() gives them. If they are not
  // those of `from`, the new weights hold from here on, and each source goes on where it stopped.
  explicit Blend(const std::vector<SourceInfo>& sources, const BlendPosition& from = {});

  Draw next();

  const BlendPosition& position() const { return position_; }

 private:
  BlendPosition position_;  // the given sources come first, in their order
  int64_t since_change_ = 0;
};

}  // namespace triax::corpus
