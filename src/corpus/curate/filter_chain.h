// Takes documents through a recipe's filters and into a part.
#pragma once

#include <optional>

#include "corpus/curate/filter.h"
#include "corpus/curate/min_hasher.h"
#include "corpus/curate/part.h"

namespace triax::corpus::curate {

// For one thread and one source.
class FilterChain {
 public:
  // If a classifier has to be trained, the filters run in two passes, before and after that.
  enum class Pass : uint8_t { only, before_training, after_training };

  FilterChain(const Recipe& recipe, size_t source, Pass pass, const QualityModel* classifier);

  // A document that passes joins the block, in the last pass with its keys for de-duplication.
  void add(Document& document, PartBlock& block);

  static int64_t keys_per_document(const Recipe& recipe, size_t source, Pass pass);

 private:
  const Recipe& recipe_;
  const QualityModel* classifier_;
  std::vector<const Filter*> filters_;
  std::optional<MinHasher> hasher_;
};

}  // namespace triax::corpus::curate
