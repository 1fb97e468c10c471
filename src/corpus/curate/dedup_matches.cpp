// Verifies candidates by the exact Jaccard similarity of their texts' n-grams.
#include <unordered_map>
#include <utility>

#include "corpus/curate/dedup.h"
#include "corpus/curate/min_hasher.h"
#include "corpus/curate/sorter.h"

namespace triax::corpus::curate {
namespace {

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
      own_ = {own_fetcher_.document(pair.document).text};
      own_number_ = pair.document;
    }
    Text& earlier = fetch_earlier(pair.earlier);
    if (own_.text == earlier.text) return exact_copy;
    if (stage_.bands == 0) return std::nullopt;
    return similarity_from(stage_.threshold, shingles_of(own_), shingles_of(earlier));
  }

 private:
  struct Text {
    std::string text;
    std::vector<uint64_t> shingles;  // once they are needed
  };

  Text& fetch_earlier(int64_t number) {
    if (const auto found = cache_.find(number); found != cache_.end()) return found->second;
    if (cache_bytes_ > cached_bytes) {
      cache_.clear();
      cache_bytes_ = 0;
    }
    Text& text = cache_[number] = {earlier_fetcher_.document(number).text};
    cache_bytes_ += std::ssize(text.text);
    return text;
  }

  const std::vector<uint64_t>& shingles_of(Text& text) {
    if (text.shingles.empty()) text.shingles = shingle_set(text.text, stage_.ngram, words_);
    return text.shingles;
  }

  const DedupStage& stage_;
  Words words_{Words::Ideographs::each_a_word};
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

}  // namespace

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

}  // namespace triax::corpus::curate
