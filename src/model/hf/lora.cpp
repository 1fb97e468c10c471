#include "model/hf/lora.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "model/hf/hf_object.h"
#include "model/hf/weights.h"

namespace triax::model {
namespace {

using Target = LoraConfig::Target;

constexpr int64_t most_lora_rank = 1 << 12;

struct LinearShape {
  std::vector<int64_t> segments;
  int64_t cols;
};

LinearShape linear_shape(const std::string& layer, const ModelConfig& model) {
  if (layer == "attention.qkv") return {model.qkv_segments(), model.hidden};
  if (layer == "mlp.up") return {model.up_segments(0), model.hidden};
  return {{model.hidden}, layer == "mlp.down" ? model.block.mlp.width : model.query_width()};
}

// One for each of transformers' modules, so a matrix that it fuses has one adapter. A model with
// experts has them only in attention.
std::vector<Target> all_targets(const ModelConfig& model) {
  const TensorNames& names = find_family(model.family).tensors;
  std::vector<Target> targets;
  const auto add = [&](const std::vector<std::string>& modules, const char* layer) {
    const int64_t segments = std::ssize(linear_shape(layer, model).segments);
    for (int64_t i = 0; i < std::ssize(modules); ++i) {
      targets.push_back({modules[i], layer, {i, modules.size() == 1 ? segments : i + 1}});
    }
  };
  add(names.qkv, "attention.qkv");
  add({names.out}, "attention.out");
  if (model.block.mlp.experts.count > 0) return targets;
  add(names.up, "mlp.up");
  add({names.down}, "mlp.down");
  return targets;
}

std::string last_word(const Target& target) {
  return target.name.substr(target.name.rfind('.') + 1);
}

std::string peft_module(const Target& target, int64_t block, const ModelConfig& model) {
  const TensorNames& names = find_family(model.family).tensors;
  return fmt::format("base_model.model.{}{}.{}.{}", names.prefix, names.blocks, block, target.name);
}

HfObject peft_settings(const Path& folder) {
  return {{{peft_config_file, read_text_file(folder / peft_config_file, 1 << 24)}},
          folder,
          peft_config_file};
}

}  // namespace

void fields(FieldVisitor& visit, LoraKeys& c) {
  visit("rank", c.rank, between(1, most_lora_rank), OnResume::fixed);
  visit("alpha", c.alpha, above_zero(1e6).by_default(2 * c.rank), OnResume::fixed);
  visit("targets", c.targets, {}, OnResume::fixed);
}

LoraConfig resolve_lora(const Config& table, const LoraKeys& keys, const ModelConfig& model) {
  const auto selects = [](const std::string& end, const Target& target) {
    return ("." + target.name).ends_with("." + end);
  };
  LoraConfig lora{keys.rank, keys.alpha, all_targets(model)};
  for (const std::string& end : keys.targets) {
    if (std::ranges::any_of(lora.targets, [&](const Target& t) { return selects(end, t); }))
      continue;
    const std::string holder = model.block.mlp.experts.count > 0
                                   ? "a model with experts takes adapters only on"
                                   : fmt::format("a block of {} has only", model.family);
    table["targets"].refuse(fmt::format("lora.targets has \"{}\", but {} {}", end, holder,
                                        quoted_choices(keys_of(lora).targets)));
  }
  std::erase_if(lora.targets, [&](const Target& target) {
    return !keys.targets.empty() && std::ranges::none_of(keys.targets, [&](const auto& end) {
      return selects(end, target);
    });
  });
  return lora;
}

LoraKeys keys_of(const LoraConfig& lora) {
  LoraKeys keys{lora.rank, lora.alpha};
  for (const Target& target : lora.targets) keys.targets.push_back(target.name);
  return keys;
}

AdapterPlace place_of(const Target& target, const LoraConfig& lora, const ModelConfig& model) {
  const LinearShape shape = linear_shape(target.layer, model);
  const auto row_of = [&](int64_t segment) {
    return std::reduce(shape.segments.begin(), shape.segments.begin() + segment);
  };
  AdapterPlace place{.a_shape = {0, shape.cols}, .b_shape = {0, lora.rank}};
  for (const Target& other : lora.targets) {
    if (other.layer != target.layer) continue;
    const Range rows{row_of(other.segments.begin), row_of(other.segments.end)};
    if (other == target) {
      place.weight_rows = rows;
      place.a_rows = {place.a_shape.rows, place.a_shape.rows + lora.rank};
      place.b_rows = {place.b_shape.rows, place.b_shape.rows + rows.size()};
    }
    place.a_shape.rows += lora.rank;
    place.b_shape.rows += rows.size();
  }
  return place;
}

int64_t adapter_parameters(const LoraConfig& lora, const ModelConfig& model) {
  int64_t count = 0;
  for (const Target& target : lora.targets) {
    const AdapterPlace place = place_of(target, lora, model);
    count += lora.rank * (place.a_shape.cols + place.b_rows.size());
  }
  return model.layers * count;
}

std::vector<HfTensor> peft_tensors(const LoraConfig& lora, const ModelConfig& model) {
  const auto qkv_runs = find_family(model.family).tensors.qkv_runs;
  std::vector<HfTensor> tensors;
  for (int64_t block = 0; block < model.layers; ++block) {
    for (const Target& target : lora.targets) {
      const AdapterPlace place = place_of(target, lora, model);
      const std::string theirs = peft_module(target, block, model);
      const std::string ours = fmt::format("blocks.{}.{}", block, target.layer);
      const bool is_reordered = qkv_runs != nullptr && target.layer == "attention.qkv";
      const auto matrix = HfTensor::Form::matrix;
      tensors.push_back(
          {theirs + ".lora_A.weight", matrix, ours + ".lora_a", place.a_shape, {place.a_rows}});
      tensors.push_back({theirs + ".lora_B.weight", matrix, ours + ".lora_b", place.b_shape,
                         is_reordered ? qkv_runs(model) : std::vector{place.b_rows}});
    }
  }
  return tensors;
}

std::string read_peft_base_name(const Path& folder) {
  const HfObject config = peft_settings(folder);
  const char* key = "base_model_name_or_path";
  if (!config[key].is_string() || config[key].get<std::string>().empty())
    config.refuse(key, "must name the base model");
  return config[key].get<std::string>() +
         (config["revision"].is_string() ? "@" + config["revision"].get<std::string>() : "");
}

LoraConfig read_peft_config(const Path& folder, const ModelConfig& base) {
  using nlohmann::json;
  const HfObject config = peft_settings(folder);
  config.allow("peft_type", {"LORA"});
  config.allow("task_type", {"CAUSAL_LM"});
  config.allow("bias", {"none"});
  // The others change the base model's weights too.
  config.allow("init_lora_weights", {true, false, "gaussian", "eva", "orthogonal"});
  for (const char* key : {"use_dora", "use_qalora", "lora_bias"}) config.allow(key, {false});
  for (const char* key : {"rank_pattern", "alpha_pattern"}) config.allow(key, {json::object()});
  for (const char* key :
       {"modules_to_save", "layers_to_transform", "layer_replication", "trainable_token_indices",
        "target_parameters", "alora_invocation_tokens", "arrow_config", "use_bdlora"}) {
    config.allow(key, {nullptr, json::array()});
  }
  LoraConfig lora{config.size("r", 8, most_lora_rank), config.number("lora_alpha", 8),
                  all_targets(base)};
  if (config.boolean("use_rslora", false)) lora.alpha *= std::sqrt(lora.rank);

  const Path file = folder / peft_weights_file;
  const auto tensors = tensors_in(file, MappedFile(file).bytes());
  std::erase_if(lora.targets, [&](const Target& target) {
    return !tensors.contains(peft_module(target, 0, base) + ".lora_A.weight");
  });
  if (lora.targets.empty()) {
    throw InputError("{}: adapts no linear layer of a {} block", file.string(), base.family);
  }
  return lora;
}

std::string format_peft_config(const LoraConfig& lora, const ModelConfig& model,
                               const std::string& base_name) {
  const std::vector<Target> all = all_targets(model);
  std::set<std::string> modules;
  for (const Target& target : lora.targets) {
    const bool is_unique = std::ranges::count(all, last_word(target), last_word) == 1;
    modules.insert(is_unique ? last_word(target) : target.name);
  }
  const size_t at = Path(base_name).is_absolute() ? std::string::npos : base_name.find('@');
  nlohmann::json config = {{"peft_type", "LORA"},
                           {"task_type", "CAUSAL_LM"},
                           {"base_model_name_or_path", base_name.substr(0, at)},
                           {"r", lora.rank},
                           {"lora_alpha", lora.alpha},
                           {"lora_dropout", 0.0},
                           {"bias", "none"},
                           {"target_modules", modules},
                           {"fan_in_fan_out", find_family(model.family).tensors.transposed}};
  if (lora.alpha == std::floor(lora.alpha)) config["lora_alpha"] = std::llround(lora.alpha);
  if (at != std::string::npos) config["revision"] = base_name.substr(at + 1);
  return config.dump(2) + "\n";
}

}  // namespace triax::model
