// What all passes of a curation share.
#pragma once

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

}  // namespace triax::corpus::curate
