// Finds which documents have which n-grams of the tasks, and so which n-grams are common phrases.
#pragma once

#include <cstdint>
#include <vector>

#include "corpus/curate/job.h"
#include "corpus/curate/task_index.h"

namespace triax::corpus::curate {

struct DocumentHit {
  int64_t document;
  int64_t ngram;
};

inline Path hits_file(const Job& job, const Part& part) { return job.workspace.hits / part.name; }

// Collective. Leaves each part's hits, and gives for each n-gram whether it is common. Duplicates
// are not counted, so copies of a leaked test do not make it a common phrase.
std::vector<bool> find_common_ngrams(const Job& job, const Parts& parts, const TaskIndex& index);

}  // namespace triax::corpus::curate
