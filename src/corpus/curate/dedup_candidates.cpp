// Locality-sensitive hashing: from keys to pairs of documents that may be duplicates.
#include "corpus/curate/dedup.h"
#include "corpus/curate/min_hasher.h"
#include "corpus/curate/sorter.h"

namespace triax::corpus::curate {
namespace {

// A document is paired with this many of its bucket's first, as in the paper, and with the one
// before it. All pairs would be quadratic where many documents share a template. Duplicates that a
// crowded bucket hides meet again in the bands that their own text decides.
constexpr size_t leaders_per_bucket = 10;

struct BucketEntry {
  uint64_t key;
  uint64_t text_hash;
  int64_t document;

  auto operator<=>(const BucketEntry&) const = default;
};

// Takes a column's entries in order.
class BucketPairer {
 public:
  BucketPairer(int64_t column, Sorter<CandidatePair>& pairs)
      : pairs_copies_(column == 0), pairs_(pairs) {}

  void operator()(const BucketEntry& entry) {
    if (entry.key != last_.key) leaders_.clear();
    if (!leaders_.empty() && entry.text_hash == last_.text_hash) {
      // Only the first of equal texts takes part in the bands.
      if (pairs_copies_) add_pair(entry.document, last_.document);
      return;
    }
    for (const int64_t leader : leaders_) add_pair(entry.document, leader);
    if (leaders_.size() < leaders_per_bucket) {
      leaders_.push_back(entry.document);
    } else if (last_.document != leaders_.back()) {
      add_pair(entry.document, last_.document);
    }
    last_ = entry;
  }

 private:
  void add_pair(int64_t a, int64_t b) { pairs_.add({std::max(a, b), std::min(a, b)}); }

  bool pairs_copies_;
  Sorter<CandidatePair>& pairs_;
  std::vector<int64_t> leaders_;
  BucketEntry last_{};
};

void pair_column(const Job& job, const Parts& parts, int64_t column) {
  const int64_t memory = job.pool.memory() / job.pool.threads() / 2;
  Sorter<BucketEntry> entries(job.workspace.dedup, memory);
  for (const Part& part : parts.list) {
    if (!applies(job.recipe.dedup, part.source)) continue;
    parts.read_keys(part, keys_per_document(*job.recipe.dedup), column,
                    [&](int64_t document, uint64_t text_hash, uint64_t key) {
                      entries.add({key, text_hash, document});
                    });
  }
  Sorter<CandidatePair> pairs(job.workspace.dedup, memory);
  BucketPairer pairer(column, pairs);
  entries.drain(std::ref(pairer));

  FileWriter file(candidates_file(job, column));
  pairs.drain([&](const CandidatePair& pair) { file.write_record(pair); });
  file.commit();
}

}  // namespace

void find_candidates(const Job& job, const Parts& parts) {
  const std::vector<int64_t> weights(keys_per_document(*job.recipe.dedup),
                                     parts.documents() * int64_t{sizeof(BucketEntry)});
  job.pool.run_each("bucketing", weights, [&](int64_t column) {
    if (!is_there(candidates_file(job, column))) pair_column(job, parts, column);
  });
}

}  // namespace triax::corpus::curate
