#include "train/config/model_table.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/hf/family.h"
#include "train/config/run_fields.h"

namespace triax::train {
namespace {

constexpr int64_t most_parameters = 10'000'000'000'000;

void check_heads(const Config& table, const model::ModelConfig& model) {
  if (model.hidden % model.block.attention.heads != 0 && !table["head_dim"]) {
    table["heads"].refuse_value(fmt::format("does not divide hidden = {}", model.hidden));
  }
  if (model.block.attention.heads % model.block.attention.kv_heads != 0) {
    table["kv_heads"].refuse_value(
        fmt::format("does not divide heads = {}", model.block.attention.heads));
  }
}

void check_pattern(const Config& key, const char* letters, const char* meaning) {
  if (!key || key.text().find_first_not_of(letters) == std::string::npos) return;
  key.refuse_value(fmt::format("must have only the letters {}", meaning));
}

void check_rotary(const Config& table, const model::ModelConfig& model) {
  const model::RotaryConfig& rotary = *model.block.attention.rotary;
  const int64_t pairs = rotary.pairs(model.head_size());
  if (2 * pairs > model.head_size()) {
    const char* key = table["head_dim"] ? "head_dim" : "heads";
    table[key].refuse_value(
        fmt::format("gives heads of {} columns, but rotary positions turn pairs; make {} even",
                    model.head_size(), table["head_dim"] ? "it" : "hidden / heads"));
  }
  check_pattern(table["rope_pattern"], "RN", "R, for a layer with rotary positions, and N");
  const auto& scaling = rotary.scaling;
  if (!scaling || scaling->kind != model::RopeScaling::Kind::longrope) return;
  if (std::ssize(scaling->short_factors) == pairs && std::ssize(scaling->long_factors) == pairs)
    return;
  table["rope_scaling"].refuse(
      fmt::format("model.rope_scaling needs {} short_factors and as many long_factors: one for "
                  "each pair of columns that turns",
                  pairs));
}

void check_positions(const Config& table, const model::ModelConfig& model,
                     int64_t sequence_length) {
  if (model.max_positions >= sequence_length) return;
  if (const Config most = table["max_positions"]) {
    most.refuse_value(fmt::format("is below train.sequence_length = {}", sequence_length));
  }
  table["from"].refuse_value(
      fmt::format("has {} positions, fewer than train.sequence_length = {}; shorten that, or raise "
                  "model.max_positions",
                  model.max_positions, sequence_length));
}

// What a new and a continued model must both meet.
void check_model(const Config& table, const model::ModelConfig& model, int64_t sequence_length,
                 int64_t tokenizer_size) {
  check_pattern(table["window_pattern"], "SL", "S, for a layer with the window, and L");
  check_pattern(table["expert_pattern"], "ED", "E, for a layer with experts, and D");
  if (table["expert_pattern"] && model.expert_layers() == 0) {
    table["expert_pattern"].refuse_value("gives no layer experts; leave out model.experts instead");
  }
  if (model.rotates()) check_rotary(table, model);
  if (model.vocab < tokenizer_size) {
    table["vocab"].refuse_value(fmt::format("is below the tokenizer's {} ids", tokenizer_size));
  }
  check_positions(table, model, sequence_length);
  if (model.parameters() > most_parameters) {
    table.refuse("the model has more than 10 trillion parameters, which is the limit");
  }
}

// Whether the stored weights still serve after this key's change.
bool keeps_weights(const std::string& key, const model::ModelConfig& stored,
                   const model::ModelConfig& now) {
  if (key == "vocab") return now.vocab > stored.vocab;
  if (key == "max_positions") return now.rotates() || now.max_positions > stored.max_positions;
  return key.starts_with("rope_") || key.starts_with("window");
}

std::vector<Setting> shape_settings(model::ModelConfig model) {
  return list_settings([&](FieldVisitor& visit) { visit("model", model); });
}

}  // namespace

model::ModelConfig read_new_model(const Config& table, int64_t sequence_length,
                                  int64_t tokenizer_size) {
  model::ModelConfig model{.vocab = tokenizer_size, .max_positions = sequence_length};
  read_fields(table, [&](FieldVisitor& visit) { model_fields(visit, model, true); });
  check_heads(table, model);
  check_model(table, model, sequence_length, tokenizer_size);
  return model;
}

model::ModelConfig read_continued_model(const Config& table, int64_t sequence_length,
                                        const model::ModelConfig& stored, int64_t tokenizer_size) {
  model::ModelConfig model = stored;
  model.vocab = std::max(model.vocab, tokenizer_size);
  model.dropout = 0;
  read_fields(
      table, [&](FieldVisitor& visit) { model_fields(visit, model, false); }, Reading::overlay);
  const std::vector<Setting> before = shape_settings(stored);
  for (const Setting& now : shape_settings(model)) {
    const auto found = std::ranges::find(before, now.key, &Setting::key);
    const std::string had = found == before.end() ? "none" : found->value;
    const std::string key = now.key.substr(now.key.find('.') + 1);
    if (had == now.value || keeps_weights(key, stored, model)) continue;
    table[key].refuse_value(
        fmt::format("contradicts model.from, which has {}; leave the key out", had));
  }
  check_model(table, model, sequence_length, tokenizer_size);
  return model;
}

}  // namespace triax::train
