// The keys that describe a model in a run file and in a checkpoint's model.toml.
#include <fmt/core.h>

#include <algorithm>

#include "model/hf/family.h"

namespace triax::model {
namespace {

using enum OnResume;

const Family& family_field(FieldVisitor& visit, ModelConfig& c) {
  auto index = c.family.empty() ? 0 : &find_family(c.family) - families().data();
  visit("family", index, one_of(family_names()), fixed);
  const Family& family = families()[index];
  if (c.family != family.name) {
    c.family = family.name;
    c.block = family.block;
    c.ends = family.ends;
  }
  return family;
}

// With a gate, three matrices have about the parameters of the usual two.
int64_t default_mlp_width(const ModelConfig& c) {
  return c.block.mlp.gated ? round_up(8 * c.hidden / 3, c.hidden < 1024 ? 32 : 256) : 4 * c.hidden;
}

void attention_fields(FieldVisitor& visit, int64_t hidden, AttentionConfig& c) {
  visit("heads", c.heads, between(1, most_width).required(), fixed);
  visit("kv_heads", c.kv_heads, between(1, most_width).by_default(c.heads), fixed);
  const int64_t usual_size = hidden / std::max<int64_t>(1, c.heads);
  if (c.head_size == 0) c.head_size = usual_size;  // so that both are always written
  visit("head_dim", c.head_size, between(1, most_width).by_default(usual_size), fixed);
  visit("qkv_bias", c.qkv_bias, {}, fixed);
  visit("out_bias", c.out_bias, {}, fixed);
  visit("qk_norm", c.qk_norm, {}, fixed);
  if (c.scalar == 0) c.scalar = c.head_size;
  visit("attention_scalar", c.scalar, between(1, 16 * most_width).by_default(c.head_size));
  visit("attention_cap", c.cap, between(0, 1e6));
  visit("window", c.window, between(0, 16 * most_width));
  visit("window_pattern", c.window_pattern, only_if(c.window > 0, "needs model.window"));
}

// A single pick that is scaled to 1 would give the router no gradient.
void expert_fields(FieldVisitor& visit, const ExpertConfig& usual, MlpConfig& mlp) {
  ExpertConfig& c = mlp.experts;
  visit("experts", c.count, between(0, most_experts), fixed);
  const auto with_experts = [&](Rule rule) {
    return std::move(rule).only_if(c.count > 0, "needs model.experts");
  };
  visit("experts_per_token", c.per_token,
        with_experts(between(1, c.count).by_default(std::min(usual.per_token, c.count))));
  visit("normalize_expert_weights", c.normalises,
        with_experts(Rule().by_default(usual.normalises && c.per_token > 1 ? 1 : 0)));
  visit("expert_pattern", c.pattern, with_experts({}), fixed);
  const bool has_plain_layers = c.count > 0 && c.pattern.find('D') != std::string::npos;
  visit("dense_mlp_hidden", c.dense_width,
        between(1, 4 * most_width)
            .by_default(c.per_token * mlp.width)
            .only_if(has_plain_layers, "needs a D in model.expert_pattern"),
        fixed);
}

void rotary_fields(FieldVisitor& visit, ModelConfig& c) {
  const auto rotating = [&](Rule rule = {}) {
    return std::move(rule).only_if(
        c.rotates(),
        fmt::format("applies only to families with rotary positions; {} learns its positions",
                    c.family));
  };
  RotaryConfig unused;
  RotaryConfig& rotary = c.block.attention.rotary ? *c.block.attention.rotary : unused;
  visit("rope_theta", rotary.theta, rotating(at_least(1)));
  visit("rope_scaling", rotary.scaling, rotating());
  visit("rope_fraction", rotary.fraction, rotating(above_zero(1)));
  visit("rope_pattern", rotary.pattern, rotating());
  visit("window_rope_theta", rotary.window_theta,
        rotating(at_least(1)).only_if(c.block.attention.window > 0, "needs model.window"));
}

}  // namespace

void fields(FieldVisitor& visit, RopeScaling& c) {
  using enum RopeScaling::Kind;
  // The default is not written, since a resume compares this table's text with the stored one.
  auto kind = c.kind == llama3 ? std::nullopt : std::optional(c.kind);
  visit("kind", kind, one_of({"llama3", "linear", "yarn", "longrope"}));
  c.kind = kind.value_or(llama3);
  const auto for_kinds = [&](Rule rule, std::initializer_list<RopeScaling::Kind> kinds) {
    return std::move(rule).only_if(std::ranges::count(kinds, c.kind) > 0,
                                   "does not apply to this kind of scaling");
  };
  visit("factor", c.factor, at_least(1).required());
  visit("original_positions", c.original_positions,
        for_kinds(between(c.kind == llama3 ? 1 : 2, most_width).required(),
                  {llama3, yarn, longrope}));
  visit("low_frequency", c.low_frequency, for_kinds(above_zero(), {llama3, yarn}));
  visit("high_frequency", c.high_frequency,
        for_kinds(above_zero().by_default(c.kind == yarn ? 32 : 4), {llama3, yarn}));
  visit("attention_factor", c.attention_factor, for_kinds(above_zero(), {yarn, longrope}));
  visit("short_factors", c.short_factors, for_kinds(above_zero().required(), {longrope}));
  visit("long_factors", c.long_factors, for_kinds(above_zero().required(), {longrope}));
}

void validate(const Config& table, const RopeScaling& c) {
  if (c.low_frequency < c.high_frequency) return;
  table.refuse(fmt::format("model.rope_scaling needs low_frequency = {} below high_frequency = {}",
                           c.low_frequency, c.high_frequency));
}

void fields(FieldVisitor& visit, ModelConfig& c) {
  const Family& family = family_field(visit, c);
  MlpConfig& mlp = c.block.mlp;
  visit("layers", c.layers, between(1, most_layers).required(), fixed);
  visit("hidden", c.hidden, between(1, most_width).required(), fixed);
  attention_fields(visit, c.hidden, c.block.attention);
  visit("mlp_hidden", mlp.width, between(1, 4 * most_width).by_default(default_mlp_width(c)),
        fixed);
  visit("mlp_bias", mlp.bias, {}, fixed);
  expert_fields(visit, family.block.mlp.experts, mlp);
  visit("activation", mlp.activation, one_of({"gelu_tanh", "gelu", "silu"}));
  visit("parallel_residual", c.block.parallel_residual);
  visit("vocab", c.vocab, between(1, 16 * most_width), fixed);
  visit("max_positions", c.max_positions, between(1, most_width), c.rotates() ? must_match : fixed);
  visit("tie_embeddings", c.tie_embeddings, Rule().by_default(family.ties_by_default), fixed);
  visit("logit_cap", c.ends.logit_cap, between(0, 1e6));
  visit("norm_eps", c.block.norm.epsilon, above_zero());
  rotary_fields(visit, c);
}

}  // namespace triax::model
