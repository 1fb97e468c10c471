#include "train/config/model_table.h"

#include <fmt/core.h>

#include <cmath>

#include "base/arithmetic.h"
#include "train/config/run_keys.h"
#include "train/config/settings.h"

namespace triax::train {
namespace {

constexpr int64_t most_parameters = 10'000'000'000'000;

model::RopeScaling read_rope_scaling(const Config& table) {
  model::RopeScaling scaling{
      .factor = table["factor"].number(1),
      .original_positions = table["original_positions"].integer(1, most_width)};
  if (const Config low = table["low_frequency"]) scaling.low_frequency = above_zero(low);
  if (const Config high = table["high_frequency"]) scaling.high_frequency = above_zero(high);
  if (scaling.high_frequency <= scaling.low_frequency) {
    table.refuse(
        fmt::format("model.rope_scaling needs low_frequency = {} below high_frequency = {}",
                    scaling.low_frequency, scaling.high_frequency));
  }
  return scaling;
}

// Replaces each setting that the table has.
void read_given_keys(const Config& table, model::ModelConfig& model) {
  if (const Config family = table["family"])
    model.family = model::Family(family.choice(model::family_names));
  if (const Config layers = table["layers"]) model.layers = layers.integer(1, 10'000);
  if (const Config hidden = table["hidden"]) model.hidden = hidden.integer(1, most_width);
  if (const Config heads = table["heads"]) model.heads = heads.integer(1, most_width);
  if (const Config heads = table["kv_heads"]) model.kv_heads = heads.integer(1, most_width);
  if (const Config width = table["mlp_hidden"]) model.mlp_hidden = width.integer(1, 4 * most_width);
  if (const Config vocab = table["vocab"]) model.vocab = vocab.integer(1, 16 * most_width);
  if (const Config most = table["max_positions"]) model.max_positions = most.integer(1, most_width);
  if (const Config tie = table["tie_embeddings"]) model.tie_embeddings = tie.boolean();
  if (const Config epsilon = table["norm_eps"]) model.norm_eps = above_zero(epsilon);
  if (const Config dropout = table["dropout"]) model.dropout = below_one(dropout);
  if (const Config deviation = table["init_std"]) model.init_std = deviation.number(0);
  for (const char* key : {"rope_theta", "rope_scaling"}) {
    if (table[key] && !model.rotates()) {
      table[key].refuse_value(R"(applies only to family = "llama"; gpt2 learns its positions)");
    }
  }
  if (const Config theta = table["rope_theta"]) model.rope_theta = theta.number(1);
  if (const Config scaling = table["rope_scaling"]) model.rope_scaling = read_rope_scaling(scaling);
}

// Three matrices of this width have about the parameters of GELU's two.
int64_t swiglu_width(int64_t hidden) { return round_up(8 * hidden / 3, hidden < 1024 ? 32 : 256); }

void check_heads(const Config& table, const model::ModelConfig& model) {
  if (model.hidden % model.heads != 0) {
    table["heads"].refuse_value(fmt::format("does not divide hidden = {}", model.hidden));
  }
  if (model.heads % model.kv_heads != 0) {
    table["kv_heads"].refuse_value(fmt::format("does not divide heads = {}", model.heads));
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

}  // namespace

model::ModelConfig read_new_model(const Config& table, int64_t sequence_length,
                                  int64_t tokenizer_size) {
  for (const char* required : {"layers", "hidden", "heads"}) table[required].integer(1);
  model::ModelConfig model{.vocab = tokenizer_size, .max_positions = sequence_length};
  read_given_keys(table, model);
  if (!table["kv_heads"]) model.kv_heads = model.heads;
  if (!table["mlp_hidden"]) {
    model.mlp_hidden = model.gates() ? swiglu_width(model.hidden) : 4 * model.hidden;
  }
  if (!table["tie_embeddings"]) model.tie_embeddings = model.family == model::Family::gpt2;
  if (!table["init_std"]) model.init_std = std::sqrt(1.0 / static_cast<double>(3 * model.hidden));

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
  if (const Config deviation = table["init_std"]) {
    deviation.refuse_value("has no effect, since model.from gives the weights; leave it out");
  }
  model::ModelConfig model = stored;
  model.dropout = 0;
  read_given_keys(table, model);
  // The family comes first, since it decides which other keys there are.
  const Recipe before = shape_of(stored);
  const Recipe after = shape_of(model);
  const auto check = [&](const std::string& key) {
    const std::string had = before.contains(key) ? before.at(key) : "none";
    if (had == after.at(key) || (key == "max_positions" && model.rotates())) return;
    table[key].refuse_value(
        fmt::format("contradicts model.from, which has {}; leave the key out", had));
  };
  check("family");
  for (const auto& [key, value] : after) {
    if (table[key]) check(key);
  }
  check_positions(table, model, sequence_length);
  return model;
}

}  // namespace triax::train
