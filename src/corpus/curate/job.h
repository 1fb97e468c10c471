// What all passes of a curation share, and the batches in which they read a part.
#pragma once

#include <vector>

#include "corpus/curate/part.h"
#include "corpus/curate/recipe.h"
#include "corpus/curate/worker_pool.h"
#include "corpus/curate/workspace.h"

namespace triax::corpus::curate {

struct Job {
  const Recipe& recipe;
  const Workspace& workspace;
  WorkerPool& pool;

  // Small parts need small batches, since a part ends where a batch does.
  int64_t batch_bytes() const { return std::min(usual_batch_bytes, recipe.part_size / 4); }
};

struct DocumentBatch : StreamBatch {
  Range numbers;
  std::vector<Document> documents;
};

// Reads a part from start to end, in batches.
class PartBatches {
 public:
  PartBatches(const Job& job, const Parts& parts, const Part& part)
      : reader_(parts.stem(part)), batch_bytes_(job.batch_bytes()), next_(part.documents.begin) {}

  bool read(DocumentBatch& batch) {
    batch.bytes = reader_.read(batch_bytes_, batch.documents);
    batch.numbers = {next_, next_ + std::ssize(batch.documents)};
    next_ = batch.numbers.end;
    for (const Document& document : batch.documents) batch.progress += std::ssize(document.text);
    return batch.bytes > 0;
  }

 private:
  PartReader reader_;
  int64_t batch_bytes_;
  int64_t next_;
};

}  // namespace triax::corpus::curate
