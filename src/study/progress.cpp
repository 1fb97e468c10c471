#include "study/progress.h"

#include <fmt/core.h>

#include "base/format.h"

namespace triax {

void StageProgress::show(const std::string& stage, double share) {
  if (stage != stage_) {
    stage_ = stage;
    elapsed_ = {};
    note(stage);
  }
  if (share <= 0) return;
  line_.show(fmt::format("{:3.0f}%  {} left", 100 * share,
                         format_duration(elapsed_.seconds() * (1 - share) / share)));
}

}  // namespace triax
