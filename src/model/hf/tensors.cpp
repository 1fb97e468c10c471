#include "model/hf/tensors.h"

#include <fmt/core.h>

#include <utility>

namespace triax::model {
namespace {

using Form = HfTensor::Form;

HfTensor whole_tensor(std::string name, Form form, std::string parameter, MatrixShape shape) {
  return {std::move(name), form, std::move(parameter), shape, {{0, shape.rows}}};
}

// `hf` and `ours` name a layer, here and below.
void add_norm(const ModelConfig& model, const std::string& hf, const std::string& ours,
              std::vector<HfTensor>& tensors) {
  tensors.push_back(
      whole_tensor(hf + ".weight", Form::vector, ours + ".weight", {model.hidden, 1}));
  if (!model.has_biases()) return;
  tensors.push_back(whole_tensor(hf + ".bias", Form::vector, ours + ".bias", {model.hidden, 1}));
}

std::vector<Range> gpt2_qkv_runs(const ModelConfig& model) {
  if (model.kv_heads == model.heads) return {{0, 3 * model.hidden}};
  std::vector<Range> runs = {{0, model.hidden}};
  for (const int64_t first : {model.hidden, model.hidden + model.kv_width()}) {
    for (int64_t head = 0; head < model.heads; ++head) {
      const int64_t row = first + head / (model.heads / model.kv_heads) * model.head_size();
      runs.push_back({row, row + model.head_size()});
    }
  }
  return runs;
}

void add_gpt2_block(const ModelConfig& model, const std::string& hf, const std::string& ours,
                    std::vector<HfTensor>& tensors) {
  const auto add = [&](const char* theirs, const char* layer, MatrixShape shape,
                       const std::vector<Range>& runs) {
    tensors.push_back(
        {hf + theirs + ".weight", Form::transposed, ours + layer + ".weight", shape, runs});
    tensors.push_back(
        {hf + theirs + ".bias", Form::vector, ours + layer + ".bias", {shape.rows, 1}, runs});
  };
  const int64_t hidden = model.hidden;
  add_norm(model, hf + "ln_1", ours + "attention.norm", tensors);
  add("attn.c_attn", "attention.qkv", {hidden + 2 * model.kv_width(), hidden},
      gpt2_qkv_runs(model));
  add("attn.c_proj", "attention.out", {hidden, hidden}, {{0, hidden}});
  add_norm(model, hf + "ln_2", ours + "mlp.norm", tensors);
  add("mlp.c_fc", "mlp.up", {model.mlp_hidden, hidden}, {{0, model.mlp_hidden}});
  add("mlp.c_proj", "mlp.down", {hidden, model.mlp_hidden}, {{0, hidden}});
}

void add_llama_block(const ModelConfig& model, const std::string& hf, const std::string& ours,
                     std::vector<HfTensor>& tensors) {
  const auto add = [&](const std::vector<const char*>& theirs, const char* layer,
                       const std::vector<int64_t>& segments, int64_t cols) {
    int64_t rows = 0;
    for (const int64_t segment : segments) rows += segment;
    int64_t first = 0;
    for (size_t i = 0; i < theirs.size(); first += segments[i++]) {
      tensors.push_back({hf + theirs[i] + ".weight",
                         Form::matrix,
                         ours + layer + ".weight",
                         {rows, cols},
                         {{first, first + segments[i]}}});
    }
  };
  add_norm(model, hf + "input_layernorm", ours + "attention.norm", tensors);
  add({"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"}, "attention.qkv",
      model.qkv_segments(), model.hidden);
  add({"self_attn.o_proj"}, "attention.out", {model.hidden}, model.hidden);
  add_norm(model, hf + "post_attention_layernorm", ours + "mlp.norm", tensors);
  add({"mlp.gate_proj", "mlp.up_proj"}, "mlp.up", model.up_segments(), model.hidden);
  add({"mlp.down_proj"}, "mlp.down", {model.hidden}, model.mlp_hidden);
}

}  // namespace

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

std::string hf_prefix(Family family) { return family == Family::gpt2 ? "transformer." : "model."; }

std::vector<HfTensor> hf_tensors(const ModelConfig& model) {
  const bool gpt2 = model.family == Family::gpt2;
  const std::string prefix = hf_prefix(model.family);
  const MatrixShape table{model.vocab, model.hidden};
  std::vector<HfTensor> tensors = {
      whole_tensor(prefix + (gpt2 ? "wte.weight" : "embed_tokens.weight"), Form::matrix,
                   "embedding.tokens", table)};
  if (gpt2) {
    tensors.push_back(whole_tensor(prefix + "wpe.weight", Form::matrix, "embedding.positions",
                                   {model.max_positions, model.hidden}));
  }
  const auto add_block = gpt2 ? add_gpt2_block : add_llama_block;
  for (int64_t block = 0; block < model.layers; ++block) {
    add_block(model, fmt::format("{}{}.{}.", prefix, gpt2 ? "h" : "layers", block),
              fmt::format("blocks.{}.", block), tensors);
  }
  add_norm(model, prefix + (gpt2 ? "ln_f" : "norm"), "output.norm", tensors);
  if (!model.tie_embeddings) {
    tensors.push_back(whole_tensor(hf_output_name, Form::matrix, "output.weight", table));
  }
  return tensors;
}

}  // namespace triax::model
