// What llama.cpp calls each family, and which of its options it fixes in code.
#include <algorithm>
#include <map>

#include "base/format.h"
#include "base/progress.h"
#include "model/gguf/metadata.h"

namespace triax::model {
namespace {

struct Architecture {
  std::string name;
  bool fuses_qkv = false;
  bool fuses_up = false;
  bool interleaves_pairs = false;
  bool needs_output = false;  // even if it is tied
  bool takes_head_size = false;
  bool takes_biases = false;  // other than the family's usual ones
  bool has_window = false;
  int64_t wide_head_layers = 0;  // a model so deep scales its scores by hidden / heads
};

const Architecture& architecture_of(const std::string& family) {
  static const Architecture llama{
      .name = "llama", .interleaves_pairs = true, .takes_head_size = true, .takes_biases = true};
  static const std::map<std::string, Architecture> all = {
      {"gpt2", {.name = "gpt2", .fuses_qkv = true, .fuses_up = true}},
      {"llama", llama},
      {"mistral", llama},
      {"mixtral", llama},
      {"qwen3_moe", {.name = "qwen3moe", .takes_head_size = true}},
      {"olmoe", {.name = "olmoe", .needs_output = true}},
      {"qwen2", {.name = "qwen2"}},
      {"qwen3", {.name = "qwen3", .takes_head_size = true}},
      {"olmo2", {.name = "olmo2", .needs_output = true}},
      {"gpt_neox", {.name = "gptneox", .fuses_qkv = true, .fuses_up = true, .needs_output = true}},
      {"gemma2",
       {.name = "gemma2", .takes_head_size = true, .has_window = true, .wide_head_layers = 46}},
      {"gemma3_text",
       {.name = "gemma3", .takes_head_size = true, .has_window = true, .wide_head_layers = 62}},
      {"phi3", {.name = "phi3", .fuses_qkv = true, .fuses_up = true}},
      {"smollm3", {.name = "smollm3", .interleaves_pairs = true, .takes_head_size = true}}};
  if (!all.contains(family)) throw InputError("GGUF export does not cover the family {}", family);
  return all.at(family);
}

// llama.cpp has one tensor, such as blk.0.ffn_up_exps.weight, for a matrix of all experts.
std::vector<HfTensor> with_experts_stacked(std::vector<HfTensor> tensors) {
  std::vector<HfTensor> stacked;
  std::map<std::string, size_t> places;
  for (HfTensor& tensor : tensors) {
    if (const size_t first = tensor.name.find("experts."); first != std::string::npos) {
      tensor.name.erase(first, tensor.name.find("ffn_") - first);
    }
    const auto [place, is_new] = places.try_emplace(tensor.name, stacked.size());
    is_new ? stacked.push_back(tensor) : stacked[place->second].runs.push_back(tensor.runs[0]);
  }
  return stacked;
}

class Description {
 public:
  Description(const ModelConfig& model, GgufMetadata& metadata)
      : model_(model),
        attention_(model.block.attention),
        usual_(find_family(model.family).model_without_sizes()),
        architecture_(architecture_of(model.family)),
        prefix_(architecture_.name + "."),
        metadata_(metadata) {}

  GgufModel write() && {
    check_options();
    metadata_.text("general.architecture", architecture_.name);
    write_sizes();
    if (model_.block.mlp.experts.count > 0) write_experts(model_.block.mlp.experts);
    write_context();
    if (model_.rotates()) write_rotary(*attention_.rotary);
    list_tensors();
    return std::move(result_);
  }

 private:
  void require(bool holds, const char* key) const {
    if (holds) return;
    throw InputError("llama.cpp's {} cannot have this model's {}; export it without --format",
                     architecture_.name, key);
  }

  void check_options() const {
    const LayerConfig& usual = usual_.block;
    require(model_.block.mlp.activation == usual.mlp.activation, "activation");
    require(architecture_.takes_head_size || model_.query_width() == model_.hidden, "head_dim");
    require(architecture_.takes_biases || (attention_.qkv_bias == usual.attention.qkv_bias &&
                                           attention_.out_bias == usual.attention.out_bias &&
                                           model_.block.mlp.bias == usual.mlp.bias),
            "biases");
    const int64_t scalar = model_.layers == architecture_.wide_head_layers
                               ? model_.hidden / attention_.heads
                               : model_.head_size();
    require((attention_.scalar > 0 ? attention_.scalar : model_.head_size()) == scalar,
            "attention_scalar");
    if (usual.attention.cap > 0) {
      require(attention_.cap > 0 && model_.ends.logit_cap > 0, "lack of caps");
      require(model_.tie_embeddings, "untied embeddings");
    }
    ModelConfig fixed = usual_;
    fixed.block.attention.window = attention_.window;
    for (int64_t layer = 0; layer < model_.layers; ++layer) {
      require(model_.rotates_in(layer) == fixed.rotates_in(layer), "rope_pattern");
      require(!architecture_.has_window || model_.window_of(layer) == fixed.window_of(layer),
              "window_pattern");
    }
  }

  // GPT-2's and GPT-NeoX's have as many key-value heads as heads.
  bool repeats_heads() const { return model_.block.norm.has_bias(); }

  void write_sizes() {
    for (const auto& [key, size] :
         {std::pair("block_count", model_.layers),
          {"embedding_length", model_.hidden},
          {"feed_forward_length", model_.block.mlp.width},
          {"attention.head_count", attention_.heads},
          {"attention.head_count_kv", repeats_heads() ? attention_.heads : attention_.kv_heads},
          {"attention.key_length", model_.head_size()},
          {"attention.value_length", model_.head_size()}}) {
      metadata_.size(prefix_ + key, size);
    }
    const NormConfig& norm = model_.block.norm;
    metadata_.number(prefix_ + (norm.has_bias() ? "attention.layer_norm_epsilon"
                                                : "attention.layer_norm_rms_epsilon"),
                     norm.epsilon);
    if (norm.has_bias())
      metadata_.flag(prefix_ + "use_parallel_residual", model_.block.parallel_residual);
    if (attention_.cap > 0) metadata_.number(prefix_ + "attn_logit_softcapping", attention_.cap);
    if (model_.ends.logit_cap > 0)
      metadata_.number(prefix_ + "final_logit_softcapping", model_.ends.logit_cap);
  }

  void write_experts(const ExpertConfig& experts) {
    require(experts.normalises == usual_.block.mlp.experts.normalises, "normalize_expert_weights");
    require(model_.expert_layers() == model_.layers, "expert_pattern");
    require(!attention_.qk_norm_spans_heads || attention_.kv_heads == attention_.heads, "kv_heads");
    metadata_.size(prefix_ + "expert_count", experts.count);
    metadata_.size(prefix_ + "expert_used_count", experts.per_token);
    metadata_.size(prefix_ + "expert_feed_forward_length", model_.block.mlp.width);
  }

  // Where llama.cpp has no window, it agrees only on texts that fit in one.
  void write_context() {
    int64_t context = model_.max_positions;
    if (architecture_.has_window) {
      require(attention_.window > 0, "lack of a window");
      metadata_.size(prefix_ + "attention.sliding_window", attention_.window);
    } else if (model_.attention_span(context) < static_cast<double>(context)) {
      context = attention_.window;
      note(fmt::format(
          "llama.cpp's {} has no sliding window, so the file's context is the window's {} tokens",
          architecture_.name, format_count(context)));
    }
    metadata_.size(prefix_ + "context_length", context);
  }

  void write_rotary(const RotaryConfig& rotary) {
    require(rotary.columns(model_.head_size()) % 2 == 0, "rope_fraction");
    metadata_.size(prefix_ + "rope.dimension_count", rotary.columns(model_.head_size()));
    metadata_.number(prefix_ + "rope.freq_base", rotary.theta);
    if (architecture_.has_window) {
      metadata_.number(prefix_ + "rope.freq_base_swa", rotary.window_theta.value_or(rotary.theta));
    }
    if (rotary.scaling) write_scaling(rotary, *rotary.scaling);
  }

  void write_scaling(const RotaryConfig& rotary, const RopeScaling& scaling) {
    using enum RopeScaling::Kind;
    const std::string key = prefix_ + "rope.scaling.";
    const Rotation scaled(rotary, model_.head_size(), false);
    if (scaling.kind == llama3) {
      require(architecture_.name == "llama", "rope_scaling");
      const Rotation plain({.theta = rotary.theta}, model_.head_size(), false);
      std::vector<float> divisors(plain.frequencies.size());
      std::ranges::transform(plain.frequencies, scaled.frequencies, divisors.begin(),
                             std::divides());
      result_.tables = {{"rope_freqs.weight", divisors}};
      return;
    }
    if (scaling.kind != linear)
      metadata_.size(key + "original_context_length", scaling.original_positions);
    if (scaling.kind == longrope) {
      require(architecture_.name == "phi3", "rope_scaling");
      metadata_.number(key + "attn_factor", scaled.factor);
      result_.tables = {
          {"rope_factors_long.weight", {scaling.long_factors.begin(), scaling.long_factors.end()}},
          {"rope_factors_short.weight",
           {scaling.short_factors.begin(), scaling.short_factors.end()}}};
      return;
    }
    require(scaling.kind == linear || (scaling.low_frequency == 1 && scaling.high_frequency == 32 &&
                                       !scaling.attention_factor && !architecture_.has_window),
            "rope_scaling");
    metadata_.text(key + "type", scaling.kind == linear ? "linear" : "yarn");
    metadata_.number(key + "factor", scaling.factor);
  }

  void list_tensors() {
    using Names = std::vector<std::string>;
    const TensorNames names{
        .prefix = "",
        .tokens = "token_embd",
        .positions = "position_embd",
        .blocks = "blk",
        .output_norm = "output_norm",
        .output = "output",
        .attention_norm = "attn_norm",
        .qkv = architecture_.fuses_qkv ? Names{"attn_qkv"} : Names{"attn_q", "attn_k", "attn_v"},
        .query_norm = "attn_q_norm",
        .key_norm = "attn_k_norm",
        .out = "attn_output",
        .attention_post_norm = "post_attention_norm",
        .mlp_norm = "ffn_norm",
        .up = architecture_.fuses_up ? Names{"ffn_up"} : Names{"ffn_gate", "ffn_up"},
        .down = "ffn_down",
        .mlp_post_norm = "post_ffw_norm",
        .router = "ffn_gate_inp",
        .experts = "experts",
        .expert_up = {"ffn_gate_exps", "ffn_up_exps"},
        .expert_down = "ffn_down_exps",
        .qkv_runs = repeats_heads() ? find_family("gpt2").tensors.qkv_runs : nullptr};
    result_.tensors = with_experts_stacked(hf_tensors(model_, names));
    result_.interleaves_pairs = architecture_.interleaves_pairs;
    if (!architecture_.needs_output || !model_.tie_embeddings) return;
    result_.tensors.push_back(result_.tensors.front());
    result_.tensors.back().name = "output.weight";
  }

  const ModelConfig& model_;
  const AttentionConfig& attention_;
  ModelConfig usual_;
  const Architecture& architecture_;
  std::string prefix_;
  GgufMetadata& metadata_;
  GgufModel result_;
};

}  // namespace

GgufModel describe_for_gguf(ModelConfig model, GgufMetadata& metadata) {
  model.family = export_family(model).name;
  return Description(model, metadata).write();
}

}  // namespace triax::model
