// A source as the sample order sees it: documents laid end to end, without their content.
#pragma once

#include <cstdint>
#include <vector>

#include "base/arithmetic.h"

namespace triax::corpus {

class Documents {
 public:
  virtual ~Documents() = default;

  virtual int64_t count() const = 0;
  virtual int64_t tokens() const = 0;

  // The places of a document's tokens. It may be empty, and it ends where the next one starts.
  virtual Range document(int64_t index) const = 0;

  // The document that has the token at `place`.
  int64_t find(int64_t place) const;

  // Appends `places` to `pieces`, cut wherever a document starts.
  void cut(Range places, std::vector<Range>& pieces) const;
};

// How many tokens are left for training when about `fraction` is held out at the end. The cut moves
// to the nearest start of a document, unless that changes either part by more than half or leaves
// it with under `least` tokens. If the held-out part has under `least` even so, nothing is held
// out.
int64_t training_tokens(const Documents& documents, double fraction, int64_t least);

}  // namespace triax::corpus
