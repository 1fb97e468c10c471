#include "eval/study/progress.h"

#include "base/format.h"

namespace triax::eval {

void StageProgress::show(const std::string& stage, double share) {
  if (stage != stage_) {
    stage_ = stage;
    elapsed_ = {};
    note(stage);
  }
  if (share > 0) line_.show(format_progress(share, elapsed_.seconds()));
}

}  // namespace triax::eval
