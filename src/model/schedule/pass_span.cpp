#include "model/schedule/pass_span.h"

#include <fmt/core.h>

namespace triax::model {

std::string spans_json(const std::vector<PassSpan>& spans) {
  std::string list;
  for (const PassSpan& span : spans) {
    const char backward = span.kind == Action::Kind::backward_weights ? 'W' : 'B';
    list += fmt::format(R"({}["{}",{},{},{:.6g},{:.6g}])", list.empty() ? "" : ",",
                        span.kind == Action::Kind::forward ? 'F' : backward, span.stage,
                        span.micro_batch, span.start, span.end);
  }
  return "[" + list + "]";
}

}  // namespace triax::model
