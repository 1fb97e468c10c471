// Curation from end to end. docs/curation.md describes the stages and the output.
#pragma once

#include <functional>
#include <string>

#include "corpus/curate/recipe.h"
#include "runtime/comm/group.h"

namespace triax::corpus::curate {

struct Options {
  int threads = 1;  // of this rank, at most
  bool overwrite = false;
  std::function<std::string(const std::string& stats_json)> make_report;
};

// Collective; all ranks must see the inputs and the output. It resumes what an earlier job left.
void curate_corpus(runtime::Group& world, const Recipe& recipe, const Options& options);

}  // namespace triax::corpus::curate
