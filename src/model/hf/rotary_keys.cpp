// The rotary keys of config.json.
#include <algorithm>
#include <array>
#include <cmath>

#include "model/hf/config_keys.h"

namespace triax::model {
namespace {

using nlohmann::json;
using enum RopeScaling::Kind;

const std::string original_key = "original_max_position_embeddings";

void refuse_unknown_keys(const HfObject& rope) {
  constexpr std::array known = {"rope_type",        "type",
                                "rope_theta",       "partial_rotary_factor",
                                "factor",           "original_max_position_embeddings",
                                "low_freq_factor",  "high_freq_factor",
                                "attention_factor", "beta_fast",
                                "beta_slow",        "mscale",
                                "mscale_all_dim",   "truncate",
                                "finetuned",        "short_factor",
                                "long_factor"};
  for (const auto& [key, value] : rope.json().items()) {
    if (value.is_object()) rope.refuse(key, "is not supported; all layers must rotate alike");
    if (!value.is_null() && std::ranges::count(known, key) == 0)
      rope.refuse(key, "is not supported");
  }
}

std::vector<double> read_divisors(const HfObject& rope, const std::string& key, int64_t pairs) {
  const json list = rope[key];
  const auto is_positive = [](const json& value) { return value.is_number() && value > 0; };
  if (!list.is_array() || std::ssize(list) != pairs ||
      !std::all_of(list.begin(), list.end(), is_positive)) {
    rope.refuse(key, fmt::format("is not a list of {} positive numbers", pairs));
  }
  return list.get<std::vector<double>>();
}

// `low` and `high` name the bounds of the blend.
void read_blend(const HfObject& rope, const std::string& low, const std::string& high,
                RopeScaling& scaling) {
  const bool has_defaults = scaling.kind == yarn;
  scaling.low_frequency = rope.number(low, has_defaults ? std::optional(1.0) : std::nullopt);
  scaling.high_frequency = rope.number(high, has_defaults ? std::optional(32.0) : std::nullopt);
  if (scaling.high_frequency <= scaling.low_frequency) rope.refuse(high, "is not above " + low);
}

void read_yarn(const HfObject& rope, RopeScaling& scaling) {
  rope.allow("truncate", {true});
  read_blend(rope, "beta_slow", "beta_fast", scaling);
  const auto is_set = [&](const char* key) { return rope.has(key) && rope[key] != 0; };
  if (!is_set("mscale") || !is_set("mscale_all_dim")) return;
  const double growth = 0.1 * std::log(std::max(1.0, scaling.factor));
  scaling.attention_factor =
      (1 + growth * rope.number("mscale")) / (1 + growth * rope.number("mscale_all_dim"));
}

double implied_factor(const ModelConfig& model, const RopeScaling& scaling) {
  return std::max(1.0, static_cast<double>(model.max_positions) / scaling.original_positions);
}

RopeScaling read_scaling(const HfObject& config, const HfObject& rope, RopeScaling::Kind kind,
                         const ModelConfig& model) {
  RopeScaling scaling{.kind = kind};
  if (kind != linear) {
    scaling.original_positions =
        config.size(original_key, rope.size(original_key, model.max_positions));
  }
  scaling.factor = kind == longrope ? rope.number("factor", implied_factor(model, scaling))
                                    : rope.number("factor");
  if (kind == llama3) read_blend(rope, "low_freq_factor", "high_freq_factor", scaling);
  if (kind == yarn) read_yarn(rope, scaling);
  if (kind == longrope) {
    const int64_t pairs = model.block.attention.rotary->pairs(model.head_size());
    scaling.short_factors = read_divisors(rope, "short_factor", pairs);
    scaling.long_factors = read_divisors(rope, "long_factor", pairs);
  }
  if ((kind == yarn || kind == longrope) && rope.has("attention_factor")) {
    scaling.attention_factor = rope.number("attention_factor");
  }
  return scaling;
}

json write_scaling(const RopeScaling& scaling) {
  const auto kind_of = [](const auto& entry) { return entry.second; };
  const RopeKeys keys;
  json rope = {{"rope_type", std::ranges::find(keys.types, scaling.kind, kind_of)->first},
               {"factor", scaling.factor}};
  if (scaling.kind != linear) rope[original_key] = scaling.original_positions;
  if (scaling.attention_factor) rope["attention_factor"] = *scaling.attention_factor;
  if (scaling.kind == llama3 || scaling.kind == yarn) {
    rope[scaling.kind == yarn ? "beta_slow" : "low_freq_factor"] = scaling.low_frequency;
    rope[scaling.kind == yarn ? "beta_fast" : "high_freq_factor"] = scaling.high_frequency;
  }
  if (scaling.kind == longrope) {
    rope["short_factor"] = scaling.short_factors;
    rope["long_factor"] = scaling.long_factors;
  }
  return rope;
}

}  // namespace

void read_rotary(const HfObject& config, const RopeKeys& keys, ModelConfig& model) {
  const char* name = config["rope_scaling"].empty() ? "rope_parameters" : "rope_scaling";
  read_rotary(config, config.object(name), keys, model);
}

void read_rotary(const HfObject& config, const HfObject& rope, const RopeKeys& keys,
                 ModelConfig& model) {
  refuse_unknown_keys(rope);
  config.allow("rope_interleaved", {false});
  if (!keys.takes_fraction) {
    config.allow(keys.fraction, {1});
    rope.allow("partial_rotary_factor", {1});
  }
  RotaryConfig& rotary = *model.block.attention.rotary;
  rotary.theta = rope.number("rope_theta", config.number(keys.theta, rotary.theta));
  rotary.fraction =
      rope.number("partial_rotary_factor", config.number(keys.fraction, rotary.fraction));
  if (rotary.fraction > 1 || 2 * rotary.pairs(model.head_size()) > model.head_size()) {
    config.refuse(config.has("head_dim") ? "head_dim" : "num_attention_heads",
                  fmt::format("gives heads of {} columns, of which {} cannot turn in pairs",
                              model.head_size(), model.head_size() * rotary.fraction));
  }

  const std::string key = rope.has("rope_type") ? "rope_type" : "type";
  std::vector<json> names = {"default"};
  for (const auto& [name, kind] : keys.types) {
    names.emplace_back(name);
    if (rope[key] == name) rotary.scaling = read_scaling(config, rope, kind, model);
  }
  rope.allow(key, names);
}

json write_rotary(const ModelConfig& model, const RopeKeys& keys) {
  const RotaryConfig rotary = model.block.attention.rotary.value_or(RotaryConfig());
  json config = {{keys.theta, rotary.theta}};
  if (keys.takes_fraction || rotary.fraction != 1) config[keys.fraction] = rotary.fraction;
  if (rotary.scaling) config["rope_scaling"] = write_scaling(*rotary.scaling);
  return config;
}

}  // namespace triax::model
