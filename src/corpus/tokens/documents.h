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

  // Gives back the memory that looking up documents near `place` has made resident.
  virtual void release_pages_near(int64_t /*place*/) const {}

  // The document that has the token at `place`.
  int64_t find(int64_t place) const;

  // Appends `places` to `pieces`, cut wherever a document starts.
  void cut(Range places, std::vector<Range>& pieces) const;
};

}  // namespace triax::corpus
