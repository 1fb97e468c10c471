// For a build without fastText, where a recipe that needs it is refused before these could be
// called.
#include "corpus/filters/quality.h"

#include "base/error.h"

namespace triax::corpus {
namespace {

[[noreturn]] void lack_fasttext() { throw Error("triax was built without fastText"); }

}  // namespace

bool has_fasttext() { return false; }

ClassifierReport train_classifier(const std::function<std::optional<LabelledText>()>&,
                                  const ClassifierSettings&, const Path&, const Path&) {
  lack_fasttext();
}

int64_t training_memory(const ClassifierSettings&) { lack_fasttext(); }

QualityModel::QualityModel(const Path&, const std::optional<std::string>&) { lack_fasttext(); }

double QualityModel::score(std::string_view) const { lack_fasttext(); }

}  // namespace triax::corpus
