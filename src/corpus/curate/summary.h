// The file that a pass writes last for each part. A part without one is done again.
#pragma once

#include <cstdint>

#include "base/files.h"
#include "corpus/curate/stage_stats.h"

namespace triax::corpus::curate {

struct Summary {
  int64_t documents = 0;
  int64_t text_bytes = 0;
  int64_t largest = 0;  // document, in bytes

  // Set by the read pass: the group's records up to this part's end, and whether none follow.
  int64_t records = 0;
  bool is_last = false;

  ByName<StageStats> stages;  // of all stages so far

  void count(const Document& document);
  void add(const Summary& later);  // the sizes and the stages
};

void save_summary(const Summary& summary, const Path& file);
Summary load_summary(const Path& file);

}  // namespace triax::corpus::curate
