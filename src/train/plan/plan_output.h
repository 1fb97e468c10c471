// A plan, and the layouts that a search ranked, for people and as JSON.
#pragma once

#include <string>
#include <vector>

#include "train/plan/search.h"

namespace triax::train {

struct PlanReport {
  const Plan& plan;
  const Cluster& cluster;
  const std::vector<RankedLayout>& layouts;  // empty without a search

  std::string text() const;
  // The passes of a step can be many, and only a picture needs them.
  std::string json(bool with_passes) const;
};

}  // namespace triax::train
