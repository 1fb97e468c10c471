#include "model/schedule/pass_span.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace triax::model {

std::string spans_json(const std::vector<PassSpan>& spans) {
  using nlohmann::ordered_json;
  const auto rounded = [](double time) { return ordered_json::parse(fmt::format("{:.6g}", time)); };
  ordered_json list = ordered_json::array();
  for (const PassSpan& span : spans) {
    const char* backward = span.kind == Action::Kind::backward_weights ? "W" : "B";
    list.push_back({span.kind == Action::Kind::forward ? "F" : backward, span.stage,
                    span.micro_batch, rounded(span.start), rounded(span.end)});
  }
  return list.dump();
}

}  // namespace triax::model
