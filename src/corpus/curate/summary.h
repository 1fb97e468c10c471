// The note that a pass leaves once it has finished a part. A part without one is done again.
#pragma once

#include <cstdint>

#include "base/files.h"
#include "corpus/curate/accounts.h"

namespace triax::corpus::curate {

struct Summary {
  int64_t documents = 0;
  int64_t text_bytes = 0;
  int64_t largest = 0;  // document, in bytes

  // Of reading: the group's records up to the part's end, and whether that is all of them.
  int64_t records = 0;
  bool is_last = false;

  Accounts accounts;  // of all stages so far

  void count(const Document& document);
  void add(const Summary& later);  // the sizes and the accounts
};

void save_summary(const Summary& summary, const Path& file);
Summary load_summary(const Path& file);

}  // namespace triax::corpus::curate
