// Trains the quality classifier on the parts that were read, and runs the remaining filters.
#pragma once

#include <cstdint>
#include <optional>

#include "corpus/curate/job.h"
#include "corpus/filters/quality.h"

namespace triax::corpus::curate {

// Collective. Gives the parts of the documents that pass, and deletes those of `read`.
Parts train_and_score(const Job& job, const Parts& read);

// Of the classifier that train_and_score made.
ClassifierReport load_classifier_report(const Workspace& workspace);

}  // namespace triax::corpus::curate
