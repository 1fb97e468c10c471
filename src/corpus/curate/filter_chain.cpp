#include "corpus/curate/filter_chain.h"

namespace triax::corpus::curate {

FilterChain::FilterChain(const Recipe& recipe, size_t source, Pass pass,
                         const QualityModel* classifier)
    : recipe_(recipe), classifier_(classifier) {
  Pass due = Pass::before_training;
  for (const auto& filter : recipe.filters) {
    if (filter->needs_classifier()) due = Pass::after_training;
    if (filter->apply_to[source] && (pass == Pass::only || pass == due))
      filters_.push_back(&*filter);
  }
  if (keys_per_document(recipe, source, pass) > 0) hasher_.emplace(*recipe.dedup, recipe.seed);
}

void FilterChain::add(Document& document, PartBlock& block) {
  for (const Filter* filter : filters_) {
    StageStats& stats = block.summary.stages[filter->name()];
    if (!stats.count(document, filter->apply(document, {recipe_, classifier_, stats}))) return;
  }
  block.add(document);
  if (hasher_) hasher_->append_keys(document.text, block.keys);
}

int64_t FilterChain::keys_per_document(const Recipe& recipe, size_t source, Pass pass) {
  const bool has_keys = pass != Pass::before_training && applies(recipe.dedup, source);
  return has_keys ? curate::keys_per_document(*recipe.dedup) : 0;
}

}  // namespace triax::corpus::curate
