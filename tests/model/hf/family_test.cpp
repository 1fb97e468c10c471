// What every family in the list must get right.
#include <gtest/gtest.h>

#include <map>

#include "model/hf/family.h"
#include "model/hf/model_of.h"

namespace triax::testing {
namespace {

using namespace model;

constexpr ModelSizes family_sizes{.layers = 2,
                                  .hidden = 24,
                                  .heads = 4,
                                  .kv_heads = 4,
                                  .mlp_hidden = 35,
                                  .vocab = 61,
                                  .max_positions = 19};

int64_t stored_values(const ModelConfig& config) {
  int64_t count = 0;
  for (const HfTensor& tensor : hf_tensors(config)) count += tensor.rows() * tensor.whole.cols;
  return count;
}

TEST(Family, ItsTensorsHoldEveryParameterOnce) {
  for (const std::string& family : family_names()) {
    const ModelConfig config = model_of(family, family_sizes);
    EXPECT_EQ(stored_values(config), config.parameters()) << family;
  }
}

TEST(Family, ItsSettingsReadBackWithItsOptions) {
  for (const std::string& family : family_names()) {
    ModelConfig written = model_of(family, family_sizes);
    const std::string text = settings_toml(list_settings(fields_of(written)));
    ModelConfig read;
    read_table(Config::parse(text, "model.toml"), read, Reading::stored);
    EXPECT_EQ(settings_toml(list_settings(fields_of(read))), text);
    EXPECT_EQ(read.parameters(), written.parameters()) << family;
  }
}

TEST(Family, AQkvBiasAddsATensorForEachProjection) {
  ModelConfig config = model_of("llama", family_sizes);
  config.block.attention.qkv_bias = true;
  std::map<std::string, HfTensor> tensors;
  for (const HfTensor& tensor : hf_tensors(config)) tensors[tensor.name] = tensor;
  const HfTensor& keys = tensors.at("model.layers.1.self_attn.k_proj.bias");
  EXPECT_EQ(keys.parameter, "blocks.1.attention.qkv.bias");
  EXPECT_EQ(keys.runs, (std::vector<Range>{{24, 48}}));
  EXPECT_FALSE(tensors.contains("model.layers.1.self_attn.o_proj.bias"));
  EXPECT_EQ(stored_values(config), config.parameters());
}

}  // namespace
}  // namespace triax::testing
