#include "model/hf/family.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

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

using Form = HfTensor::Form;

HfTensor whole_tensor(std::string name, Form form, std::string parameter, MatrixShape shape) {
  return {std::move(name), form, std::move(parameter), shape, {{0, shape.rows}}};
}

// `hf` and `ours` are the norm's names in transformers and in triax.
void add_norm(const ModelConfig& model, const std::string& hf, const std::string& ours,
              std::vector<HfTensor>& tensors) {
  tensors.push_back(
      whole_tensor(hf + ".weight", Form::vector, ours + ".weight", {model.hidden, 1}));
  if (!model.block.norm.has_bias()) return;
  tensors.push_back(whole_tensor(hf + ".bias", Form::vector, ours + ".bias", {model.hidden, 1}));
}

void add_block(const ModelConfig& model, const TensorNames& names, int64_t index,
               std::vector<HfTensor>& tensors) {
  const std::string hf = fmt::format("{}{}.{}.", names.prefix, names.blocks, index);
  const std::string ours = fmt::format("blocks.{}.", index);
  // `runs`, if given, are the rows of a single tensor.
  const auto add_linear = [&](const std::vector<std::string>& modules, const char* layer,
                              const std::vector<int64_t>& segments, int64_t cols, bool has_bias,
                              const std::vector<Range>& runs = {}) {
    const int64_t rows = std::reduce(segments.begin(), segments.end());
    const Form form = names.transposed ? Form::transposed : Form::matrix;
    Range next;
    for (size_t i = 0; i < modules.size(); ++i) {
      next = {next.end, modules.size() == 1 ? rows : next.end + segments[i]};
      const std::vector<Range> held = runs.empty() ? std::vector{next} : runs;
      const std::string module = hf + modules[i];
      tensors.push_back({module + ".weight", form, ours + layer + ".weight", {rows, cols}, held});
      if (!has_bias) continue;
      tensors.push_back({module + ".bias", Form::vector, ours + layer + ".bias", {rows, 1}, held});
    }
  };
  const auto& [attention, mlp, norm] = model.block;
  add_norm(model, hf + names.attention_norm, ours + "attention.norm", tensors);
  add_linear(names.qkv, "attention.qkv", model.qkv_segments(), model.hidden, attention.qkv_bias,
             names.qkv_runs ? names.qkv_runs(model) : std::vector<Range>());
  add_linear({names.out}, "attention.out", {model.hidden}, model.hidden, attention.out_bias);
  add_norm(model, hf + names.mlp_norm, ours + "mlp.norm", tensors);
  add_linear(names.up, "mlp.up", model.up_segments(), model.hidden, mlp.bias);
  add_linear({names.down}, "mlp.down", {model.hidden}, mlp.width, mlp.bias);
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

int64_t HfTensor::rows() const {
  int64_t count = 0;
  for (const Range run : runs) count += run.size();
  return count;
}

std::vector<int64_t> HfTensor::shape() const {
  if (form == Form::vector) return {rows()};
  if (form == Form::matrix) return {rows(), whole.cols};
  return {whole.cols, rows()};
}

std::vector<HfTensor> hf_tensors(const ModelConfig& model) {
  const TensorNames& names = find_family(model.family).tensors;
  const MatrixShape table{model.vocab, model.hidden};
  std::vector<HfTensor> tensors = {whole_tensor(names.prefix + names.tokens + ".weight",
                                                Form::matrix, "embedding.tokens", table)};
  if (!model.rotates()) {
    tensors.push_back(whole_tensor(names.prefix + names.positions + ".weight", Form::matrix,
                                   "embedding.positions", {model.max_positions, model.hidden}));
  }
  for (int64_t block = 0; block < model.layers; ++block) add_block(model, names, block, tensors);
  add_norm(model, names.prefix + names.output_norm, "output.norm", tensors);
  if (!model.tie_embeddings) {
    tensors.push_back(whole_tensor(hf_output_name, Form::matrix, "output.weight", table));
  }
  return tensors;
}

}  // namespace triax::model
