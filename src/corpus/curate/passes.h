// The passes of a curation, in the order in which they run. Each is collective.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "corpus/curate/inputs.h"
#include "corpus/curate/job.h"
#include "corpus/curate/task_index.h"
#include "corpus/filters/quality.h"

namespace triax::corpus::curate {

// Reads the inputs into parts, and runs the filters, except those that wait for a classifier to be
// trained.
Parts read_inputs(const Job& job, const Inputs& inputs, const QualityModel* model);

// Trains the classifier. Gives the parts of the documents that pass, and deletes those of `read`.
Parts train_and_score(const Job& job, const Parts& read);

// Of the classifier that train_and_score made.
ClassifierReport load_classifier_report(const Workspace& workspace);

// The similarity recorded for identical texts. Different texts with the same n-grams have 1.
constexpr double exact_copy = 2;

struct Duplicate {
  int64_t document;
  int64_t matched;
  int64_t kept;
  double similarity;  // to `matched`
};

// Leaves the Duplicates, sorted by document, in duplicates_file.
void find_duplicates(const Job& job, const Parts& parts);

inline Path duplicates_file(const Job& job) { return job.workspace.dedup / "duplicates"; }

inline std::optional<Path> duplicates_file_for(const Job& job, const Part& part) {
  if (!applies(job.recipe.dedup, part.source)) return std::nullopt;
  return duplicates_file(job);
}

struct DocumentHit {
  int64_t document;
  int64_t ngram;
};

inline Path hits_file(const Job& job, const Part& part) { return job.workspace.hits / part.name; }

// Leaves each part's hits, and gives for each n-gram whether it is common. Duplicates
// are not counted, so copies of a leaked test do not make it a common phrase.
std::vector<bool> find_common_ngrams(const Job& job, const Parts& parts, const TaskIndex& index);

// Each part leaves its summary and its lines of the logs in the folder `written`, under
// the part's name with ".json" or the log's name after it. `index` is null without the stage.
void write_corpus(const Job& job, const Parts& parts, const TaskIndex* index,
                  const std::vector<bool>& common);

}  // namespace triax::corpus::curate
