// Which tokens of a source are held out for validation. Stored runs rely on these exact functions.
#pragma once

#include <cstdint>
#include <vector>

#include "corpus/tokens/documents.h"

namespace triax::corpus {

// Ranges that rise and do not touch.
using RangeSet = std::vector<Range>;

RangeSet merged(std::vector<Range> ranges);
RangeSet complement(const RangeSet& ranges, int64_t total);
int64_t size_of(const RangeSet& ranges);

struct SplitRule {
  enum class Kind {
    spread,  // documents from all over the source
    end,     // its last documents, as in Megatron-LM
  };

  Kind kind = Kind::spread;
  double fraction = 0;
};

// About the rule's fraction of the tokens, or nothing if that is under `least`. A document is cut
// only if it is far too long to be held out whole.
RangeSet held_out(const Documents& documents, SplitRule rule, int64_t least);

}  // namespace triax::corpus
