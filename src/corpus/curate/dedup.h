// Finds duplicates in three passes, each of which leaves sorted records in the work folder:
//
//   candidates  each band's keys are sorted, and documents that share one are paired
//   matches     each part's candidates are verified against the two texts
//   duplicates  matches join documents into components, of which the first document stays
#pragma once

#include <compare>
#include <cstdint>

#include "corpus/curate/job.h"

namespace triax::corpus::curate {

struct CandidatePair {
  int64_t document;
  int64_t earlier;

  auto operator<=>(const CandidatePair&) const = default;
};

// The similarity recorded for identical texts. Different texts with the same n-grams have 1.
constexpr double exact_copy = 2;

struct Match {
  int64_t document;
  int64_t earlier;
  double similarity;
};

struct Duplicate {
  int64_t document;
  int64_t matched;
  int64_t kept;
  double similarity;  // to `matched`
};

// All are collective.
void find_candidates(const Job& job, const Parts& parts);
void verify_candidates(const Job& job, const Parts& parts);
void join_matches(const Job& job, const Parts& parts);

// Column 0 is that of exact copies, and the bands follow.
inline Path candidates_file(const Job& job, int64_t column) {
  return job.workspace.dedup / ("candidates-" + std::to_string(column));
}

inline Path matches_file(const Job& job, const Part& part) {
  return job.workspace.dedup / ("matches-" + part.name);
}

inline Path duplicates_file(const Job& job) { return job.workspace.dedup / "duplicates"; }

inline std::optional<Path> duplicates_file_for(const Job& job, const Part& part) {
  if (!applies(job.recipe.dedup, part.source)) return std::nullopt;
  return duplicates_file(job);
}

}  // namespace triax::corpus::curate
