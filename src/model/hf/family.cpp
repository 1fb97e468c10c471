#include "model/hf/family.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/format.h"

namespace triax::model {
namespace {

const std::vector<Family>& families() {
#define TRIAX_MAKE_FAMILY(function) function(),
  static const std::vector<Family> all = {TRIAX_FAMILIES(TRIAX_MAKE_FAMILY)};
  return all;
}

const Family& family_field(FieldVisitor& visit, ModelConfig& c) {
  auto index = c.family.empty() ? 0 : &find_family(c.family) - families().data();
  visit("family", index, one_of(family_names()), OnResume::fixed);
  const Family& family = families()[index];
  if (c.family != family.name) {
    c.family = family.name;
    c.block = family.block;
  }
  return family;
}

void rotary_fields(FieldVisitor& visit, ModelConfig& c) {
  std::vector<std::string> rotating;
  for (const Family& family : families()) {
    if (family.block.attention.rotary) rotating.push_back(family.name);
  }
  const std::string refusal = fmt::format("applies only to family = {}; {} learns its positions",
                                          quoted_choices(rotating), c.family);
  RotaryConfig unused;
  RotaryConfig& rotary = c.block.attention.rotary ? *c.block.attention.rotary : unused;
  visit("rope_theta", rotary.theta, at_least(1).only_if(c.rotates(), refusal));
  visit("rope_scaling", rotary.scaling, only_if(c.rotates(), refusal));
}

}  // namespace

std::vector<std::string> family_names() {
  std::vector<std::string> names;
  for (const Family& family : families()) names.push_back(family.name);
  return names;
}

const Family& find_family(const std::string& name) {
  const auto found = std::ranges::find(families(), name, &Family::name);
  ensure(found != families().end(), "a model's family is in the list");
  return *found;
}

std::string quoted_choices(std::vector<std::string> names) {
  for (std::string& name : names) name = fmt::format("\"{}\"", name);
  return format_list(names, "or");
}

void fields(FieldVisitor& visit, RopeScaling& c) {
  visit("factor", c.factor, at_least(1).required());
  visit("original_positions", c.original_positions, between(1, most_width).required());
  visit("low_frequency", c.low_frequency, above_zero());
  visit("high_frequency", c.high_frequency, above_zero());
}

void validate(const Config& table, const RopeScaling& c) {
  if (c.low_frequency < c.high_frequency) return;
  table.refuse(fmt::format("model.rope_scaling needs low_frequency = {} below high_frequency = {}",
                           c.low_frequency, c.high_frequency));
}

void fields(FieldVisitor& visit, ModelConfig& c) {
  using enum OnResume;
  const Family& family = family_field(visit, c);
  auto& [attention, mlp, norm] = c.block;
  visit("layers", c.layers, between(1, most_layers).required(), fixed);
  visit("hidden", c.hidden, between(1, most_width).required(), fixed);
  visit("heads", attention.heads, between(1, most_width).required(), fixed);
  visit("kv_heads", attention.kv_heads, between(1, most_width).by_default(attention.heads), fixed);
  visit("mlp_hidden", mlp.width,
        between(1, 4 * most_width).by_default(family.default_mlp_width(c.hidden)), fixed);
  visit("vocab", c.vocab, between(1, 16 * most_width), fixed);
  visit("max_positions", c.max_positions, between(1, most_width), c.rotates() ? must_match : fixed);
  visit("tie_embeddings", c.tie_embeddings, Rule().by_default(family.ties_by_default), fixed);
  visit("norm_eps", norm.epsilon, above_zero());
  rotary_fields(visit, c);
}

}  // namespace triax::model
