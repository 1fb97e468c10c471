// Finds duplicates in three passes, each of which leaves sorted records in the work folder:
//
//   candidates  each band's keys are sorted, and documents that share one are paired
//   matches     each part's candidates are verified against the two texts
//   duplicates  in order, a document is dropped if it matches one that was kept
#include "corpus/curate/passes.h"

#include <bit>
#include <compare>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "base/unicode.h"
#include "corpus/curate/components.h"
#include "corpus/curate/min_hasher.h"
#include "corpus/curate/sorter.h"

namespace triax::corpus::curate {
namespace {

struct CandidatePair {
  int64_t document;
  int64_t earlier;

  auto operator<=>(const CandidatePair&) const = default;
};

struct Match {
  int64_t document;
  int64_t earlier;
  double similarity;
};

// Column 0 is that of exact copies, and the bands follow.
Path candidates_file(const Job& job, int64_t column) {
  return job.workspace.dedup / ("candidates-" + std::to_string(column));
}

Path matches_file(const Job& job, const Part& part) {
  return job.workspace.dedup / ("matches-" + part.name);
}

// Locality-sensitive hashing: from keys to pairs of documents that may be duplicates.

// A document is paired with this many of its bucket's first, as in the paper, and with the one
// before it. All pairs would be quadratic where many documents share a template. Duplicates that a
// crowded bucket hides meet again in the bands that their own text decides.
constexpr size_t leaders_per_bucket = 10;

struct BucketEntry {
  uint64_t key;
  int64_t document;

  auto operator<=>(const BucketEntry&) const = default;
};

// Takes a column's entries in order, so a bucket's first documents are its earliest. A copy is
// paired with its original alone.
class BucketPairer {
 public:
  BucketPairer(int64_t column, Sorter<CandidatePair>& pairs)
      : pairs_copies_(column == 0), pairs_(pairs) {}

  void operator()(const BucketEntry& entry) {
    if (entry.key != last_.key) leaders_.clear();
    for (const int64_t leader : leaders_) pairs_.add({entry.document, leader});
    if (leaders_.size() < (pairs_copies_ ? 1 : leaders_per_bucket)) {
      leaders_.push_back(entry.document);
    } else if (!pairs_copies_ && last_.document != leaders_.back()) {
      pairs_.add({entry.document, last_.document});
    }
    last_ = entry;
  }

 private:
  bool pairs_copies_;
  Sorter<CandidatePair>& pairs_;
  std::vector<int64_t> leaders_;
  BucketEntry last_{};
};

void pair_column(const Job& job, const Parts& parts, int64_t column) {
  const int64_t memory = job.pool.memory() / job.pool.threads() / 2;
  Sorter<BucketEntry> entries(job.workspace.dedup, memory);
  // Only the first of equal texts takes part in the bands.
  const WorkFile copies_file =
      column == 0 ? WorkFile::scratch(job.workspace.dedup) : WorkFile(candidates_file(job, 0));
  Cursor<CandidatePair> copies(copies_file, all_records<CandidatePair>(copies_file));
  const auto add = [&](int64_t document, uint64_t key) {
    if (!copies.empty() && copies.front().document == document) {
      copies.pop();
    } else {
      entries.add({key, document});
    }
  };
  for (const Part& part : parts.list) {
    if (!applies(job.recipe.dedup, part.source)) continue;
    parts.read_keys(part, keys_per_document(*job.recipe.dedup), column, add);
  }
  Sorter<CandidatePair> pairs(job.workspace.dedup, memory);
  BucketPairer pairer(column, pairs);
  entries.drain(std::ref(pairer));

  FileWriter file(candidates_file(job, column));
  pairs.drain([&](const CandidatePair& pair) { file.write_record(pair); });
  file.commit();
}

void find_candidates(const Job& job, const Parts& parts) {
  for (const Range columns : {Range{0, 1}, Range{1, keys_per_document(*job.recipe.dedup)}}) {
    const std::vector<int64_t> weights(columns.size(),
                                       parts.documents() * int64_t{sizeof(BucketEntry)});
    job.pool.run_each("bucketing", weights, [&](int64_t index) {
      const int64_t column = columns.begin + index;
      if (!is_there(candidates_file(job, column))) pair_column(job, parts, column);
    });
  }
}

// Verifies candidates by the exact Jaccard similarity of their texts' n-grams.

constexpr size_t pairs_per_batch = 4096;
constexpr size_t documents_per_batch = 256;
constexpr int64_t cached_bytes = int64_t{2} << 20;

// Nothing if it is under the threshold, which often shows early.
std::optional<double> similarity_from(double threshold, const std::vector<uint64_t>& a,
                                      const std::vector<uint64_t>& b) {
  const auto total = static_cast<double>(a.size() + b.size());
  const auto needed = static_cast<size_t>(total * threshold / (1 + threshold));  // rounded down
  size_t shared = 0;
  size_t i = 0;
  size_t j = 0;
  while (i < a.size() && j < b.size()) {
    if (shared + std::min(a.size() - i, b.size() - j) < needed) return std::nullopt;
    const uint64_t from_a = a[i];
    const uint64_t from_b = b[j];
    shared += from_a == from_b;
    i += from_a <= from_b;
    j += from_b <= from_a;
  }
  const double similarity = static_cast<double>(shared) / (total - static_cast<double>(shared));
  return similarity >= threshold ? std::optional(similarity) : std::nullopt;
}

// For one thread. A bucket's leaders are in many pairs, so it remembers earlier documents.
class Verifier {
 public:
  Verifier(const DedupStage& stage, const Parts& parts)
      : stage_(stage), own_fetcher_(parts), earlier_fetcher_(parts) {}

  std::optional<double> similarity(const CandidatePair& pair) {
    if (pair.document != own_number_) {
      own_ = fetch(own_fetcher_, pair.document);
      own_number_ = pair.document;
    }
    Text& earlier = fetch_earlier(pair.earlier);
    if (own_.text == earlier.text) return exact_copy;
    if (stage_.bands == 0) return std::nullopt;
    return similarity_from(stage_.threshold, shingles_of(own_), shingles_of(earlier));
  }

 private:
  struct Text {
    std::string text;                // in NFC
    std::vector<uint64_t> shingles;  // once they are needed
  };

  static Text fetch(Fetcher& fetcher, int64_t number) {
    std::string storage;
    return {std::string(to_nfc(fetcher.document(number).text, storage))};
  }

  Text& fetch_earlier(int64_t number) {
    if (const auto found = cache_.find(number); found != cache_.end()) return found->second;
    if (cache_bytes_ > cached_bytes) {
      cache_.clear();
      cache_bytes_ = 0;
    }
    Text& text = cache_[number] = fetch(earlier_fetcher_, number);
    cache_bytes_ += std::ssize(text.text);
    return text;
  }

  const std::vector<uint64_t>& shingles_of(Text& text) {
    if (text.shingles.empty()) text.shingles = shingle_set(text.text, stage_.ngram, words_);
    return text.shingles;
  }

  const DedupStage& stage_;
  Words words_;
  Fetcher own_fetcher_;
  Fetcher earlier_fetcher_;
  int64_t own_number_ = -1;
  Text own_;
  std::unordered_map<int64_t, Text> cache_;
  int64_t cache_bytes_ = 0;
};

struct VerifyPass {
  const Job& job;
  const Parts& parts;
  std::vector<WorkFile> columns;
  int64_t largest = 0;  // document
};

struct PairBatch : StreamBatch {
  std::vector<CandidatePair> pairs;
  std::vector<Match> matches;
};

class VerifyStream : public BatchStreamOf<PairBatch> {
 public:
  VerifyStream(const VerifyPass& pass, const Part& part)
      : pass_(pass),
        part_(part),
        reached_(part.documents.begin),
        file_(matches_file(pass.job, part)) {
    // No document of an earlier corpus is dropped, so none needs a match.
    if (pass.job.recipe.sources[part.source].is_earlier_corpus) return;
    for (const WorkFile& column : pass.columns) {
      candidates_.add(
          {column, records_of<CandidatePair>(column, part.documents), cursor_bytes / 4});
    }
  }

 private:
  bool read(PairBatch& batch) override {
    size_t documents = 0;
    while (!candidates_.empty() && batch.pairs.size() < pairs_per_batch &&
           documents < documents_per_batch) {
      const CandidatePair pair = candidates_.pop();
      if (pair.document != last_.document) ++documents;
      if (pair != std::exchange(last_, pair)) batch.pairs.push_back(pair);
    }
    if (batch.pairs.empty()) return false;
    batch.bytes = cached_bytes / 3 + pass_.largest;
    batch.progress = (last_.document - std::exchange(reached_, last_.document)) *
                     (part_.text_bytes / part_.documents.size());
    return true;
  }

  void work(PairBatch& batch) const override {
    Verifier verifier(*pass_.job.recipe.dedup, pass_.parts);
    for (const CandidatePair& pair : batch.pairs) {
      if (const std::optional<double> similarity = verifier.similarity(pair)) {
        batch.matches.push_back({pair.document, pair.earlier, *similarity});
      }
    }
  }

  void deliver(PairBatch& batch) override { file_.write(bytes_of<Match>(batch.matches)); }

  void finish() override { file_.commit(); }

  const VerifyPass& pass_;
  const Part& part_;
  Merger<CandidatePair> candidates_;
  CandidatePair last_{-1, -1};
  int64_t reached_;
  FileWriter file_;
};

void verify_candidates(const Job& job, const Parts& parts) {
  VerifyPass pass{job, parts};
  job.pool.run_on_all([&] {
    for (int64_t column = 0; column < keys_per_document(*job.recipe.dedup); ++column) {
      pass.columns.emplace_back(candidates_file(job, column));
    }
  });
  for (const Part& part : parts.list) pass.largest = std::max(pass.largest, part.largest);
  job.pool.run("verifying", parts.weights(), [&](size_t index) -> std::unique_ptr<BatchStream> {
    if (is_there(matches_file(job, parts.list[index]))) return nullptr;
    return std::make_unique<VerifyStream>(pass, parts.list[index]);
  });
}

// From matches to the list of documents to remove.

// In the order of their documents, and then of the earlier ones.
template <typename Take>
void for_each_match(const Job& job, const Parts& parts, const Take& take) {
  for (const Part& part : parts.list) for_each_record<Match>(matches_file(job, part), take);
}

// A copy's one match is its original. If that was dropped, the copy matches the same kept document.
void list_matches_of_kept(const Job& job, const Parts& parts) {
  const int64_t memory = job.pool.memory() / 2;
  PagedArray distances(parts.documents(), job.workspace.dedup, memory);  // back to the kept match
  PagedArray similarities(parts.documents(), job.workspace.dedup, memory);
  FileWriter file(duplicates_file(job));
  for_each_match(job, parts, [&](const Match& match) {
    if (distances.get(match.document) > 0) return;
    const int64_t kept = match.earlier - distances.get(match.earlier);
    double similarity = match.similarity;
    if (kept != match.earlier) {
      if (similarity != exact_copy) return;
      similarity = std::bit_cast<double>(similarities.get(match.earlier));
    }
    distances.set(match.document, match.document - kept);
    similarities.set(match.document, std::bit_cast<int64_t>(similarity));
    file.write_record(Duplicate{match.document, kept, kept, similarity});
  });
  file.commit();
}

// A document's first is the one that the log gives: a copy's original, or else its earliest match.
struct RankedDuplicate : Duplicate {
  auto rank() const { return std::tuple(document, similarity != exact_copy, matched); }
  bool operator<(const RankedDuplicate& other) const { return rank() < other.rank(); }
};

// Matches join documents into components, of which the first document stays.
void list_whole_components(const Job& job, const Parts& parts) {
  const int64_t memory = job.pool.memory() / 4;
  Components components(parts.documents(), job.workspace.dedup, 3 * memory);
  for_each_match(job, parts,
                 [&](const Match& match) { components.join(match.document, match.earlier); });

  Sorter<RankedDuplicate> duplicates(job.workspace.dedup, memory);
  for_each_match(job, parts, [&](const Match& match) {
    const int64_t kept = components.first_of(match.document);
    duplicates.add({{match.document, match.earlier, kept, match.similarity}});
    // A document may be tied to the one that stays only through later ones.
    if (match.earlier != kept && match.similarity != exact_copy) {
      duplicates.add({{match.earlier, match.document, kept, match.similarity}});
    }
  });

  FileWriter file(duplicates_file(job));
  int64_t last = -1;
  duplicates.drain([&](const Duplicate& duplicate) {
    if (duplicate.document != last) file.write_record(duplicate);
    last = duplicate.document;
  });
  file.commit();
}

void join_matches(const Job& job, const Parts& parts) {
  job.pool.run_once("joining duplicates", [&] {
    const auto list =
        job.recipe.dedup->whole_components ? list_whole_components : list_matches_of_kept;
    if (!is_there(duplicates_file(job))) list(job, parts);
    return "";
  });
}

}  // namespace

void find_duplicates(const Job& job, const Parts& parts) {
  find_candidates(job, parts);
  verify_candidates(job, parts);
  join_matches(job, parts);
}

}  // namespace triax::corpus::curate
