// Finds which documents have which n-grams of the tasks, and so which n-grams are common phrases.
#include <algorithm>

#include "corpus/curate/passes.h"
#include "corpus/curate/sorter.h"

namespace triax::corpus::curate {
namespace {

struct CountBatch : DocumentBatch {
  std::vector<std::optional<Duplicate>> duplicates;
  std::vector<DocumentHit> hits;
};

class CountStream : public BatchStreamOf<CountBatch> {
 public:
  CountStream(const Job& job, const Parts& parts, const Part& part, const TaskIndex& index)
      : index_(index),
        reader_(parts, part),
        batch_bytes_(job.batch_bytes()),
        duplicates_(duplicates_file_for(job, part), part.documents),
        file_(hits_file(job, part)) {}

 private:
  bool read(CountBatch& batch) override {
    if (!reader_.read(batch_bytes_, batch)) return false;
    batch.duplicates = duplicates_.take(batch.numbers);
    return true;
  }

  void work(CountBatch& batch) const override {
    Words words;
    for (int64_t i = 0; i < batch.numbers.size(); ++i) {
      if (batch.duplicates[i]) continue;
      std::vector<NgramHit> hits = index_.find(batch.documents[i].text, words);
      std::ranges::sort(hits, {}, &NgramHit::ngram);
      hits.erase(std::ranges::unique(hits, {}, &NgramHit::ngram).begin(), hits.end());
      for (const NgramHit& hit : hits) batch.hits.push_back({batch.numbers.begin + i, hit.ngram});
    }
  }

  void deliver(CountBatch& batch) override { file_.write(bytes_of<DocumentHit>(batch.hits)); }

  void finish() override { file_.commit(); }

  const TaskIndex& index_;
  PartReader reader_;
  int64_t batch_bytes_;
  Annotations<Duplicate> duplicates_;
  FileWriter file_;
};

// A bit for each n-gram.
std::string mark_common(const Job& job, const Parts& parts, const TaskIndex& index) {
  const int64_t common = job.recipe.decontaminate->common;
  std::vector<int64_t> counts(index.size());
  std::string bits(ceil_div(index.size(), 8), '\0');
  for (const Part& part : parts.list) {
    if (!applies(job.recipe.decontaminate, part.source)) continue;
    for_each_record<DocumentHit>(hits_file(job, part), [&](const DocumentHit& hit) {
      if (++counts.at(hit.ngram) == common) bits[hit.ngram / 8] |= 1 << hit.ngram % 8;
    });
  }
  return bits;
}

}  // namespace

std::vector<bool> find_common_ngrams(const Job& job, const Parts& parts, const TaskIndex& index) {
  job.pool.run("matching tasks", parts.weights(),
               [&](size_t number) -> std::unique_ptr<BatchStream> {
                 const Part& part = parts.list[number];
                 if (!applies(job.recipe.decontaminate, part.source)) return nullptr;
                 if (is_there(hits_file(job, part))) return nullptr;
                 return std::make_unique<CountStream>(job, parts, part, index);
               });
  const std::string bits =
      job.pool.run_once("counting n-grams", [&] { return mark_common(job, parts, index); });
  std::vector<bool> common(index.size());
  for (size_t ngram = 0; ngram < common.size(); ++ngram) {
    common[ngram] = (bits[ngram / 8] >> ngram % 8 & 1) != 0;
  }
  return common;
}

}  // namespace triax::corpus::curate
