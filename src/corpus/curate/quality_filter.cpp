// [quality]: keeps a document if its score reaches a threshold, as DCLM does, or else if a
// Pareto(alpha) draw exceeds 1 - its score, as the paper does.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "base/random.h"
#include "corpus/curate/filter.h"
#include "corpus/curate/rule_checker.h"
#include "corpus/filters/quality.h"

namespace triax::corpus::curate {

class QualityFilter final : public Filter {
  std::string_view name() const override { return "quality"; }
  bool needs_classifier() const override { return true; }

  void fields(FieldVisitor& visit) override {
    visit("threshold", threshold_, between(0, 1), recorded_unless(!threshold_));
    visit("alpha", alpha_,
          at_least(0).only_if(!threshold_, "has no meaning beside quality.threshold; remove it"));
    visit("model", classifier_.model, {}, recorded_apart);
    const bool trains = !classifier_.model;
    const std::string beside_model = "has no meaning beside quality.model; remove it";
    visit("label", classifier_.label,
          only_if(!trains, "has no meaning without quality.model; remove it"));
    visit("positives", as_recorded(classifier_.positives), only_if(trains, beside_model));
    visit("negatives", as_recorded(classifier_.negatives), only_if(trains, beside_model));
    visit("examples", classifier_.examples, between(10, 1e6).only_if(trains, beside_model));
  }

  void validate(const Config& table, Recipe& recipe) override {
    require_library(has_fasttext(), "fastText", table, "leave out [quality]");
    if (!classifier_.model) read_classes(table, recipe);
    recipe.classifier = classifier_;
  }

  void read_classes(const Config& table, const Recipe& recipe) {
    if (!table["positives"]) {
      table.refuse(R"([quality] needs positives = ["SOURCE"] to train on, or model = "FILE.bin")");
    }
    classifier_.positives = read_source_set(table["positives"], recipe);
    SourceSet& negatives = classifier_.negatives;
    negatives = table["negatives"] ? read_source_set(table["negatives"], recipe) : apply_to;
    for (size_t source = 0; source < negatives.size(); ++source) {
      if (!classifier_.positives[source] || !negatives[source]) continue;
      if (table["negatives"]) table["negatives"].refuse_value("shares a source with positives");
      negatives[source] = false;
    }
    if (std::ranges::count(negatives, true) == 0) {
      table["positives"].refuse_value("leaves no source to train against; set quality.negatives");
    }
  }

  std::optional<Reason> apply(Document& document, const FilterContext& context) const override {
    constexpr int score_bins = 20;
    const double score = context.classifier->score(document.text);
    const int bin = std::min(static_cast<int>(score * score_bins), score_bins - 1);
    context.stats.tally("scores", fmt::format("{:.2f}", static_cast<double>(bin) / score_bins));
    if (threshold_) {
      RuleChecker check(document, context.stats);
      check.at_least("low_quality", score, threshold_);
      return check.first_failure();
    }
    const uint64_t key =
        random_bits(derive_key(context.recipe.seed, "pareto"), hash_bytes(document.id));
    if (random_uniform(key, hash_bytes(document.text)) < std::pow(2 - score, -alpha_))
      return std::nullopt;
    return "low_quality";
  }

  std::optional<double> threshold_;
  double alpha_ = 3;
  ClassifierSource classifier_;
};

template std::unique_ptr<Filter> make_filter<QualityFilter>();

}  // namespace triax::corpus::curate
