// Scoring with a stored model: QualityModel of quality.h.
#include <fasttext/fasttext.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "base/hash.h"
#include "corpus/filters/fasttext_input.h"
#include "corpus/filters/quality.h"
#include "corpus/web/ascii.h"

namespace triax::corpus {
namespace {

constexpr size_t max_scored_bytes = size_t{1} << 20;

std::string bare_label(std::string_view label) {
  if (label.starts_with(fasttext_label_prefix)) label.remove_prefix(fasttext_label_prefix.size());
  return std::string(label);
}

bool is_obviously_positive(std::string_view label) {
  constexpr std::string_view names[] = {"positive",     "pos",  "hq",   "high", "high_quality",
                                        "high-quality", "good", "keep", "true", "yes"};
  return std::ranges::any_of(names, [&](auto name) { return equals_folded(label, name); });
}

std::optional<int32_t> find_positive_label(const std::vector<std::string>& labels,
                                           const std::optional<std::string>& given) {
  auto found = labels.end();
  if (given) {
    found = std::ranges::find(labels, bare_label(*given));
  } else if (std::ranges::count_if(labels, is_obviously_positive) == 1) {
    found = std::ranges::find_if(labels, is_obviously_positive);
  } else if (labels.size() == 2 &&
             std::ranges::count(labels, "0") + std::ranges::count(labels, "-1") == 1) {
    // Among other numbers, 1 is a grade or a rank.
    found = std::ranges::find(labels, "1");
  }
  if (found == labels.end()) return std::nullopt;
  return found - labels.begin();
}

std::string list_labels(const std::vector<std::string>& labels) {
  constexpr size_t most = 20;
  std::string list;
  for (size_t i = 0; i < std::min(labels.size(), most); ++i) {
    list += fmt::format("{}\"{}\"", i > 0 ? ", " : "", labels[i]);
  }
  return labels.size() > most ? fmt::format("{} and {} more", list, labels.size() - most) : list;
}

}  // namespace

bool has_fasttext() { return true; }

QualityModel::QualityModel(const Path& file, const std::optional<std::string>& positive_label)
    : file_(file) {
  check_fasttext_file(file);
  const auto model = std::make_shared<fasttext::FastText>();
  model->loadModel(file.string());
  model_ = model;

  std::vector<std::string> labels(model->getDictionary()->nlabels());
  for (int32_t i = 0; i < std::ssize(labels); ++i) {
    labels[i] = bare_label(model->getDictionary()->getLabel(i));
  }
  const std::optional<int32_t> label = find_positive_label(labels, positive_label);
  if (!label) {
    throw InputError("{}: {}; set quality.label to the one of {} that marks good text",
                     file.string(),
                     positive_label ? fmt::format("the model has no label \"{}\"", *positive_label)
                                    : "none of the model's labels is plainly the positive one",
                     list_labels(labels));
  }
  label_ = *label;
}

double QualityModel::score(std::string_view text) const {
  const uint64_t hash = hash_bytes(text);
  const auto known = std::ranges::lower_bound(known_scores_, hash, {}, &KnownScore::text_hash);
  if (known != known_scores_.end() && known->text_hash == hash) return known->score;
  const std::vector<int32_t> features =
      fasttext_features(*model_->getDictionary(), fasttext_line(text, max_scored_bytes));
  fasttext::Predictions predictions;
  try {
    model_->predict(fasttext::Model::kUnlimitedPredictions, features, predictions);
  } catch (const fasttext::DenseMatrix::EncounteredNaNError&) {
    predictions = {{NAN, label_}};
  }
  for (const auto& [log_probability, label] : predictions) {
    if (label != label_) continue;
    if (std::isnan(log_probability)) {
      throw InputError("{}: the model's weights overflow; fetch or train it again", file_.string());
    }
    // fastText adds 1e-5 before it takes the logarithm.
    return std::clamp(std::exp(double{log_probability}) - 1e-5, 0.0, 1.0);
  }
  return 0;  // the hierarchical softmax leaves out labels that have next to no probability
}

}  // namespace triax::corpus
