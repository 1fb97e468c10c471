#include "train/config/model_table.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/hf/family.h"
#include "train/config/run_fields.h"

namespace triax::train {
namespace {

constexpr int64_t most_parameters = 10'000'000'000'000;

void check_heads(const Config& table, const model::ModelConfig& model) {
  if (model.hidden % model.block.attention.heads != 0) {
    table["heads"].refuse_value(fmt::format("does not divide hidden = {}", model.hidden));
  }
  if (model.block.attention.heads % model.block.attention.kv_heads != 0) {
    table["kv_heads"].refuse_value(
        fmt::format("does not divide heads = {}", model.block.attention.heads));
  }
  if (model.rotates() && model.head_size() % 2 != 0) {
    table["heads"].refuse_value(fmt::format(
        "gives heads of {} columns, but rotary positions turn pairs; make hidden / heads even",
        model.head_size()));
  }
}

void check_positions(const Config& table, const model::ModelConfig& model,
                     int64_t sequence_length) {
  if (model.max_positions >= sequence_length) return;
  if (const Config most = table["max_positions"]; most && (model.rotates() || !table["from"])) {
    most.refuse_value(fmt::format("is below train.sequence_length = {}", sequence_length));
  }
  table["from"].refuse_value(
      fmt::format("has {} positions, fewer than train.sequence_length = {}; shorten that{}",
                  model.max_positions, sequence_length,
                  model.rotates() ? ", or raise model.max_positions" : ""));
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
  if (model.vocab < tokenizer_size) {
    table["vocab"].refuse_value(fmt::format("is below the tokenizer's {} ids", tokenizer_size));
  }
  check_positions(table, model, sequence_length);
  if (model.parameters() > most_parameters) {
    table.refuse("the model has more than 10 trillion parameters, which is the limit");
  }
  return model;
}

model::ModelConfig read_continued_model(const Config& table, int64_t sequence_length,
                                        const model::ModelConfig& stored) {
  model::ModelConfig model = stored;
  model.dropout = 0;
  read_fields(
      table, [&](FieldVisitor& visit) { model_fields(visit, model, false); }, Reading::overlay);
  const std::vector<Setting> before = shape_settings(stored);
  for (const Setting& now : shape_settings(model)) {
    const auto found = std::ranges::find(before, now.key, &Setting::key);
    const std::string had = found == before.end() ? "none" : found->value;
    const std::string key = now.key.substr(now.key.find('.') + 1);
    if (had == now.value || (key == "max_positions" && model.rotates())) continue;
    table[key].refuse_value(
        fmt::format("contradicts model.from, which has {}; leave the key out", had));
  }
  check_positions(table, model, sequence_length);
  return model;
}

}  // namespace triax::train
