// Rotary positions: their settings, and the frequencies that follow from them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace triax::model {

// Slows the waves, so that a model takes `factor` times its `original_positions`.
struct RopeScaling {
  enum class Kind { llama3, linear, yarn, longrope };

  double factor = 1;
  // llama3 and yarn slow the waves that fit `original_positions` fewer than `low_frequency` times,
  // keep those that fit over `high_frequency` times, and blend those between.
  double low_frequency = 1;
  double high_frequency = 4;
  int64_t original_positions = 8192;
  Kind kind = Kind::llama3;
  std::optional<double> attention_factor;  // else yarn and longrope derive it from `factor`
  // longrope's divisors of the frequencies, for texts up to `original_positions` and for longer.
  std::vector<double> short_factors;
  std::vector<double> long_factors;

  bool operator==(const RopeScaling&) const = default;
};

struct RotaryConfig {
  double theta = 10'000;
  std::optional<RopeScaling> scaling;
  double fraction = 1;                 // of a head's columns, which are the first
  std::optional<double> window_theta;  // layers with a window have this base, and no scaling
  std::string pattern = "R";           // repeats over the layers: R rotates, and N does not

  int64_t columns(int64_t head_size) const { return static_cast<int64_t>(head_size * fraction); }
  // As in transformers, an odd number of columns grows by one.
  int64_t pairs(int64_t head_size) const { return (columns(head_size) + 1) / 2; }
  // Whether a text of so many tokens has other frequencies than a short one, from its start.
  bool is_long(int64_t tokens) const {
    return scaling && scaling->kind == RopeScaling::Kind::longrope &&
           tokens > scaling->original_positions;
  }

  bool operator==(const RotaryConfig&) const = default;
};

// What one layer does to its queries and keys. Without frequencies it does nothing.
struct Rotation {
  Rotation() = default;
  Rotation(const RotaryConfig& config, int64_t head_size, bool is_long);

  std::vector<double> frequencies;  // radians per position, for each pair of columns
  double factor = 1;
};

}  // namespace triax::model
