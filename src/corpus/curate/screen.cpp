#include "corpus/curate/screen.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "base/random.h"
#include "base/text_tools.h"
#include "corpus/filters/language.h"
#include "corpus/filters/repair.h"

namespace triax::corpus::curate {
namespace {

constexpr int score_bins = 20;

bool is_shorter(std::string_view text, int64_t characters) {
  return std::ssize(text) < 4 * characters && count_characters(text) < characters;
}

}  // namespace

double chance_to_keep(double score, double alpha) { return std::pow(2 - score, -alpha); }

int64_t admitted_keys(const Recipe& recipe, size_t source) {
  return applies(recipe.dedup, source) ? keys_per_document(*recipe.dedup) : 0;
}

Screen::Screen(const Recipe& recipe, size_t source, const QualityModel* model)
    : recipe_(recipe), source_(source), model_(model) {
  if (applies(recipe.dedup, source)) signer_.emplace(*recipe.dedup, recipe.seed);
}

bool Screen::is_wanted(std::string_view language) const {
  if (!recipe_.language) return language == "en";
  return std::ranges::count(recipe_.language->keep, language) > 0;
}

bool Screen::passes_language(const Document& document, Accounts& accounts) const {
  if (!applies(recipe_.language, source_)) return true;
  Account& account = accounts.enter(Stage::language);
  const std::string_view language = detect_language(document.text);
  account.tally("languages", language);
  const auto* reason = language == unknown_language ? "unknown_language" : "other_language";
  return account.settle(document, is_wanted(language) ? "" : reason);
}

void Screen::admit(Document& document, PartBlock& block) {
  if (applies(recipe_.quality, source_)) {
    Account& account = block.summary.accounts.enter(Stage::quality);
    if (!account.settle(document, judge_quality(document, account))) return;
  }
  if (applies(recipe_.clean, source_)) {
    Account& account = block.summary.accounts.enter(Stage::clean);
    if (!account.settle(document, clean(document, account))) return;
  }
  block.add(document);
  if (signer_) signer_->append_keys(document.text, block.keys);
}

std::string_view Screen::judge_quality(const Document& document, Account& account) const {
  const double score = model_->score(document.text);
  const int bin = std::min(static_cast<int>(score * score_bins), score_bins - 1);
  account.tally("scores", fmt::format("{:.2f}", static_cast<double>(bin) / score_bins));
  const uint64_t key = random_bits(derive_key(recipe_.seed, "pareto"), hash_bytes(document.id));
  const double draw = random_uniform(key, hash_bytes(document.text));
  return draw < chance_to_keep(score, recipe_.quality->alpha) ? "" : "low_quality";
}

std::string_view Screen::clean(Document& document, Account& account) const {
  const CleanStage& rules = *recipe_.clean;
  std::string& text = document.text;
  if (rules.repair && repair_text(text)) account.tally("changes", "repaired");
  if (strip(text).empty()) return "empty";
  if (is_shorter(text, rules.min_length)) return "short";
  if (is_shorter(text, rules.min_javascript_length) &&
      ascii_lowered(text).find("javascript") != std::string::npos) {
    return "short_javascript";
  }
  if (is_shorter(text, rules.min_foreign_length) && !is_wanted(detect_language(text))) {
    return "short_foreign";
  }
  return {};
}

}  // namespace triax::corpus::curate
