// The quality classifier: trains a fastText model to tell good text from the rest, and scores
// documents with it or with a model of the user's.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace fasttext {
class FastText;
}

namespace triax::corpus {

// Whether triax was built with it. If not, nothing else here works.
bool has_fasttext();

// The features are words and word bigrams.
struct ClassifierSettings {
  int64_t dim = 16;
  int64_t buckets = 1 << 20;  // for the bigrams
  int64_t epochs = 5;         // a small set of examples gets more
  double lr = 2;              // of AdaGrad, so not on the scale of fastText's own
  uint64_t seed = 0;
};

struct LabelledText {
  bool positive = false;
  std::string text;
};

struct ClassifierReport {
  int64_t trained_on = 0;
  int64_t held_out = 0;
  double accuracy = 0;  // on those held out; 0 if there are none
};

// `next` streams the examples, already shuffled, until nullopt. Every tenth of each class is held
// out. It runs on one thread, so the file's bytes repeat. `scratch` is a folder for temporary
// files. The model file appears whole or not at all. Throws InputError if a class has no example.
ClassifierReport train_classifier(const std::function<std::optional<LabelledText>()>& next,
                                  const ClassifierSettings& settings, const Path& scratch,
                                  const Path& model_file);

// An upper bound of the bytes that training needs, however many and long the examples are.
int64_t training_memory(const ClassifierSettings& settings);

struct KnownScore {
  uint64_t text_hash;  // by hash_bytes
  double score;
};

class QualityModel {
 public:
  // Loads a supervised fastText model, .bin or .ftz. The label may lack its "__label__"; without
  // one, an obvious one is taken. Throws InputError, which names the file.
  QualityModel(const Path& file, const std::optional<std::string>& positive_label);

  // The probability of the positive label, by the text's first MiB. Thread-safe.
  double score(std::string_view text) const;

  // For the texts that it was trained on, `score` then gives these. They are sorted by hash.
  void replace_scores(std::vector<KnownScore> scores) { known_scores_ = std::move(scores); }

 private:
  Path file_;
  std::vector<KnownScore> known_scores_;
  std::shared_ptr<const fasttext::FastText> model_;
  int32_t label_ = 0;
};

}  // namespace triax::corpus
