#include "train/config/run_state.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"

// These names are the stored format. Each type's converters must be in the type's own namespace.
namespace triax {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Range, begin, end)
}  // namespace triax

namespace triax::corpus {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(BlendPosition::Source, name, weight, taken,
                                                taken_before)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(BlendPosition, samples, sources)
}  // namespace triax::corpus

namespace triax::train {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Progress, step, tokens)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(LrAnchor, tokens, lr)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RecentStep, loss, first_sample)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RunState, progress, anchor, lr_anchor, updates,
                                                skipped_in_a_row, validated_step, rollbacks, blend,
                                                skips, recent, origin)

nlohmann::json state_json(const RunState& state) {
  nlohmann::json json = state;
  json["recipe"] = state.settings;
  if (state.lr) json["lr"] = *state.lr;
  return json;
}

std::string format_state(const RunState& state) {
  return state_json(state).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

RunState state_from_json(const nlohmann::json& json, const Path& source) {
  try {
    json.at("progress").at("step");  // every run's state has it
    RunState state = json;
    state.settings = json.value("recipe", StoredSettings());
    // The first release had only this split, and no key for it.
    state.settings.try_emplace("validation.split", R"("end")");
    if (json.contains("lr")) state.lr = json["lr"].get<double>();
    return state;
  } catch (const nlohmann::json::exception& error) {
    throw InputError("{}: does not hold the state of a training run: {}", source.string(),
                     error.what());
  }
}

RunState parse_state(std::string_view text, const Path& source) {
  return state_from_json(nlohmann::json::parse(text, nullptr, false), source);
}

std::vector<corpus::Draw> draw_batch(corpus::Blend& blend, const std::vector<Range>& skips,
                                     int64_t size) {
  std::vector<corpus::Draw> draws;
  while (std::ssize(draws) < size) {
    const int64_t position = blend.position().samples;
    const corpus::Draw draw = blend.next();
    const auto covers = [&](Range skip) { return skip.contains(position); };
    if (std::ranges::none_of(skips, covers)) draws.push_back(draw);
  }
  return draws;
}

}  // namespace triax::train
