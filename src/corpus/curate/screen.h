// The stages that judge each document alone: language, quality and cleaning.
#pragma once

#include <optional>
#include <string_view>

#include "corpus/curate/part.h"
#include "corpus/curate/recipe.h"
#include "corpus/curate/signer.h"
#include "corpus/filters/quality.h"

namespace triax::corpus::curate {

// The paper's rule keeps a document if a Pareto(alpha) draw exceeds 1 - score.
double chance_to_keep(double score, double alpha);

// For one thread and one source.
class Screen {
 public:
  // `model` may be null if `admit` is not called.
  Screen(const Recipe& recipe, size_t source, const QualityModel* model);

  bool passes_language(const Document& document, Accounts& accounts) const;

  // Runs quality and cleaning. If the document passes, it joins the block with its keys.
  void admit(Document& document, PartBlock& block);

 private:
  std::string_view judge_quality(const Document& document, Account& account) const;
  std::string_view clean(Document& document, Account& account) const;
  bool is_wanted(std::string_view language) const;

  const Recipe& recipe_;
  size_t source_;
  const QualityModel* model_;
  std::optional<Signer> signer_;
};

// How many keys `admit` gives each document.
int64_t admitted_keys(const Recipe& recipe, size_t source);

}  // namespace triax::corpus::curate
