#include "model/layers/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace triax::model {
namespace {

using enum RopeScaling::Kind;

constexpr double turn = 2 * std::numbers::pi;

// Each gives the share of a pair's frequency that escapes the scaling.
double kept_by_llama3(const RopeScaling& scaling, double frequency) {
  const double waves = scaling.original_positions * frequency / turn;
  return std::clamp(
      (waves - scaling.low_frequency) / (scaling.high_frequency - scaling.low_frequency), 0.0, 1.0);
}

double kept_by_yarn(const RopeScaling& scaling, double theta, double columns, int64_t pair) {
  const auto pair_with = [&](double waves) {
    return columns * std::log(scaling.original_positions / (turn * waves)) / (2 * std::log(theta));
  };
  const double low = std::max(std::floor(pair_with(scaling.high_frequency)), 0.0);
  const double high = std::min(std::ceil(pair_with(scaling.low_frequency)), columns - 1);
  return 1 - std::clamp((pair - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
}

double attention_factor_of(const RopeScaling& scaling) {
  if (scaling.attention_factor) return *scaling.attention_factor;
  const double growth = std::log(std::max(1.0, scaling.factor));
  if (scaling.kind == yarn) return 1 + 0.1 * growth;
  return scaling.kind == longrope ? std::sqrt(1 + growth / std::log(scaling.original_positions))
                                  : 1;
}

}  // namespace

Rotation::Rotation(const RotaryConfig& config, int64_t head_size, bool is_long) {
  const auto columns = static_cast<double>(config.columns(head_size));
  for (int64_t pair = 0; pair < config.pairs(head_size); ++pair) {
    double& frequency = frequencies.emplace_back(std::pow(config.theta, -2.0 * pair / columns));
    if (!config.scaling) continue;
    const RopeScaling& scaling = *config.scaling;
    if (scaling.kind == longrope) {
      frequency /= (is_long ? scaling.long_factors : scaling.short_factors).at(pair);
      continue;
    }
    double kept = 0;
    if (scaling.kind == llama3) kept = kept_by_llama3(scaling, frequency);
    if (scaling.kind == yarn) kept = kept_by_yarn(scaling, config.theta, columns, pair);
    frequency *= kept + (1 - kept) / scaling.factor;
  }
  if (config.scaling) factor = attention_factor_of(*config.scaling);
}

}  // namespace triax::model
