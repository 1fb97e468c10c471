#include "model/hf/family.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/format.h"

namespace triax::model {
namespace {

using Form = HfTensor::Form;

HfTensor whole_tensor(std::string name, Form form, std::string parameter, MatrixShape shape) {
  return {std::move(name), form, std::move(parameter), shape, {{0, shape.rows}}};
}

// `hf` and `ours` are the norm's names in transformers and in triax.
void add_gain(const TensorNames& names, const std::string& hf, const std::string& ours,
              int64_t width, std::vector<HfTensor>& tensors) {
  tensors.push_back(whole_tensor(hf + ".weight", Form::vector, ours + ".weight", {width, 1}));
  tensors.back().offset = names.gain_offset;
}

void add_norm(const ModelConfig& model, const TensorNames& names, const std::string& hf,
              const std::string& ours, std::vector<HfTensor>& tensors) {
  add_gain(names, hf, ours, model.hidden, tensors);
  if (!model.block.norm.has_bias()) return;
  tensors.push_back(whole_tensor(hf + ".bias", Form::vector, ours + ".bias", {model.hidden, 1}));
}

void add_block_norms(const ModelConfig& model, const TensorNames& names, const std::string& hf,
                     const std::string& ours, std::vector<HfTensor>& tensors) {
  if (model.block.norm.before) {
    add_norm(model, names, hf + names.attention_norm, ours + "attention.norm", tensors);
    add_norm(model, names, hf + names.mlp_norm, ours + "mlp.norm", tensors);
  }
  if (model.block.norm.after) {
    add_norm(model, names, hf + names.attention_post_norm, ours + "attention.post_norm", tensors);
    add_norm(model, names, hf + names.mlp_post_norm, ours + "mlp.post_norm", tensors);
  }
  if (!model.block.attention.qk_norm) return;
  add_gain(names, hf + names.query_norm, ours + "attention.query_norm",
           model.qk_norm_width(model.query_width()), tensors);
  add_gain(names, hf + names.key_norm, ours + "attention.key_norm",
           model.qk_norm_width(model.kv_width()), tensors);
}

// transformers has a module for each expert, where triax stacks them.
void add_experts(const ModelConfig& model, const TensorNames& names, const std::string& hf,
                 const std::string& ours, std::vector<HfTensor>& tensors) {
  const MlpConfig& mlp = model.block.mlp;
  const int64_t experts = mlp.experts.count;
  tensors.push_back(whole_tensor(hf + names.router + ".weight", Form::matrix,
                                 ours + "mlp.router.weight", {experts, model.hidden}));
  const auto add_linear = [&](const std::vector<std::string>& modules, const char* layer,
                              MatrixShape shape) {
    const int64_t count = experts * std::ssize(modules);
    for (int64_t i = 0; i < count; ++i) {
      const std::string module = fmt::format("{}{}.{}.{}", hf, names.experts, i / modules.size(),
                                             modules[i % modules.size()]);
      const std::vector<Range> rows = {{i * shape.rows, (i + 1) * shape.rows}};
      tensors.push_back({module + ".weight",
                         Form::matrix,
                         ours + layer + ".weight",
                         {count * shape.rows, shape.cols},
                         rows});
      if (!mlp.bias) continue;
      tensors.push_back(
          {module + ".bias", Form::vector, ours + layer + ".bias", {count * shape.rows, 1}, rows});
    }
  };
  add_linear({names.expert_up.end() - (mlp.gated ? 2 : 1), names.expert_up.end()}, "mlp.experts.up",
             {mlp.width, model.hidden});
  add_linear({names.expert_down}, "mlp.experts.down", {model.hidden, mlp.width});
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
  const AttentionConfig& attention = model.block.attention;
  const MlpConfig& mlp = model.block.mlp;
  add_block_norms(model, names, hf, ours, tensors);
  add_linear(names.qkv, "attention.qkv", model.qkv_segments(), model.hidden, attention.qkv_bias,
             names.qkv_runs ? names.qkv_runs(model) : std::vector<Range>());
  add_linear({names.out}, "attention.out", {model.hidden}, model.query_width(), attention.out_bias);
  if (model.experts_in(index) > 0) return add_experts(model, names, hf, ours, tensors);
  add_linear(names.up, "mlp.up", model.up_segments(index), model.hidden, mlp.bias);
  add_linear({names.down}, "mlp.down", {model.hidden}, model.mlp_width(index), mlp.bias);
}

}  // namespace

const std::vector<Family>& families() {
#define TRIAX_MAKE_FAMILY(function) function(),
  static const std::vector<Family> all = {TRIAX_FAMILIES(TRIAX_MAKE_FAMILY)};
  return all;
}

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
  return hf_tensors(model, find_family(model.family).tensors);
}

std::vector<HfTensor> hf_tensors(const ModelConfig& model, const TensorNames& names) {
  const MatrixShape table{model.vocab, model.hidden};
  std::vector<HfTensor> tensors = {whole_tensor(names.prefix + names.tokens + ".weight",
                                                Form::matrix, "embedding.tokens", table)};
  if (!model.rotates()) {
    tensors.push_back(whole_tensor(names.prefix + names.positions + ".weight", Form::matrix,
                                   "embedding.positions", {model.max_positions, model.hidden}));
  }
  for (int64_t block = 0; block < model.layers; ++block) add_block(model, names, block, tensors);
  add_norm(model, names, names.prefix + names.output_norm, "output.norm", tensors);
  if (!model.tie_embeddings) {
    tensors.push_back(whole_tensor(names.output + ".weight", Form::matrix, "output.weight", table));
  }
  return tensors;
}

}  // namespace triax::model
