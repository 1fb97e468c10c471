// Import and export against each other. tests/model/hf holds both to transformers.
#include <cmath>

#include "model/checkpoint/safetensors.h"
#include "model/checkpoint/saving.h"
#include "model/hf/export.h"
#include "model/hf/family.h"
#include "model/hf/model_of.h"
#include "model/load/model_files.h"
#include "model/load/open_model.h"
#include "model/tokenizer/text_support.h"

namespace triax::testing {
namespace {

using namespace model;
using namespace runtime;

using ::testing::AllOf;
using ::testing::ElementsAre;

ModelConfig shape_of_family(const std::string& family) {
  const bool llama = family == "llama";
  ModelConfig model = model_of(family, {.layers = 2,
                                        .hidden = 24,
                                        .heads = 4,
                                        .kv_heads = llama ? 2 : 4,
                                        .mlp_hidden = 35,
                                        .vocab = 261,
                                        .max_positions = 19,
                                        .tie_embeddings = !llama});
  model.block.norm.epsilon = 3e-6;
  // Patterns come back as the shortest that fits the layers.
  if (family == "gemma3_text") model.block.attention.window_pattern = "SL";
  if (family == "smollm3") model.block.attention.rotary->pattern = "RN";
  if (llama) model.block.attention.rotary = RotaryConfig{500.5, RopeScaling{8, 1.5, 4, 16}};
  return model;
}

// Its tokenizer's last two ids are 258 and <|endoftext|>.
StoredModel made_up_model(const std::string& family) {
  return {
      .config = shape_of_family(family),
      .tokenizer = train_on("the theme of them", 260),
      .special = {.end_of_document = 259, .stops = {259}},
      .load_alone = [](std::span<const TensorSlice> slices, Stream& stream, const Heartbeat& beat) {
        for (const TensorSlice& slice : slices) {
          stream.upload(made_up_bytes(slice, 0, slice.values.dtype).data(), slice.values);
          beat();
        }
      }};
}

// Each parameter whole, and a rectangle from its middle.
std::vector<TensorSlice> rectangles_of(const ModelConfig& model) {
  std::vector<TensorSlice> slices;
  for (const HfTensor& tensor : hf_tensors(model)) {
    const auto [rows, cols] = tensor.whole;
    slices.push_back({tensor.parameter, rows, cols, {{0, rows}, {0, cols}}});
    slices.push_back({tensor.parameter, rows, cols, {{3, rows - 2}, {cols / 3, cols - cols / 5}}});
  }
  return slices;
}

bool has_made_up_values(const StoredModel& model, DType dtype) {
  HeldSlices held(rectangles_of(model.config), 0, dtype);
  const auto expected = held.memory;
  held.spoil();
  on_ranks(1, [&](Group& world, Stream& stream) { model.load(world, held.slices, stream, 60); });
  return held.memory == expected;
}

std::string shape_text(const StoredModel& model) {
  return model_files(model.config, model.tokenizer, {}).at("model.toml");
}

// An export, to be changed.
struct ExportedModel : TemporaryFolder {
  explicit ExportedModel(const std::string& family, const ExportSettings& settings = {}) {
    export_model(made_up_model(family), path(), settings);
  }

  void edit(const std::string& file, std::string_view from, std::string_view to) const {
    write(file, replaced(read_file(*this / file), from, to));
  }

  // Of two members with one name, the later counts.
  void set(const std::string& members, const std::string& file = "config.json") const {
    edit(file, "\n}", ", " + members + "\n}");
  }

  // `change` gets each tensor's description and bytes.
  using Tensors = std::vector<std::pair<SafeTensor, std::string>>;
  void edit_weights(const std::function<void(Tensors&)>& change) const {
    const std::string bytes = read_file(*this / hf_weights_file);
    Tensors tensors;
    for (const auto& [name, tensor] : parse_safetensors_header(bytes, bytes.size())) {
      tensors.emplace_back(tensor, bytes.substr(tensor.bytes.begin, tensor.bytes.size()));
    }
    change(tensors);
    std::vector<SafeTensor> header;
    std::string values;
    for (const auto& [tensor, data] : tensors) {
      header.push_back(tensor);
      values += data;
    }
    write(hf_weights_file, format_safetensors_header(header) + values);
  }

  std::string refused() const {
    return refusal([&] { open_model(path()); });
  }
};

TEST(HuggingFace, AnExportComesBackInAnyRectangles) {
  for (const std::string& family : family_names()) {
    for (const DType stored : {DType::fp32, DType::bf16}) {
      const ExportedModel whole(family, {.dtype = stored});
      const ExportedModel sharded(family,
                                  {.dtype = stored, .shard_bytes = 9000, .band_values = 200});
      EXPECT_TRUE(exists(sharded / hf_index_file));
      for (const ExportedModel* folder : {&whole, &sharded}) {
        const StoredModel model = open_model(folder->path());
        EXPECT_EQ(shape_text(model), shape_text(made_up_model(family)));
        EXPECT_EQ(model.tokenizer.hash(), made_up_model(family).tokenizer.hash());
        EXPECT_EQ(model.special.end_of_document, 259);
        EXPECT_EQ(model.special.start, std::nullopt);
        // Gemma stores its gains less 1, which round in other places.
        if (stored == DType::bf16 && find_family(family).tensors.gain_offset != 0) continue;
        EXPECT_TRUE(has_made_up_values(model, DType::bf16));
        EXPECT_EQ(has_made_up_values(model, DType::fp32), stored == DType::fp32);
      }
    }
  }
}

TEST(HuggingFace, EveryHalfPrecisionValueIsExact) {
  const ExportedModel folder("llama");
  constexpr int64_t rows = 2731;  // of 24, to hold all 65,536
  folder.set(fmt::format(R"("vocab_size": {})", rows));
  std::vector<uint16_t> halves(rows * 24);
  for (size_t i = 0; i < halves.size(); ++i) halves[i] = i;
  folder.edit_weights([&](ExportedModel::Tensors& tensors) {
    for (auto& [tensor, bytes] : tensors) {
      if (tensor.shape[0] != 261) continue;
      tensor = {tensor.name, "F16", {rows, 24}};
      bytes.assign(reinterpret_cast<const char*>(halves.data()), 2 * halves.size());
    }
  });
  std::vector<float> values(halves.size());
  const TensorSlice slice{"output.weight",
                          rows,
                          24,
                          {{0, rows}, {0, 24}},
                          Tensor::dense(values.data(), DType::fp32, rows, 24)};
  open_model(folder.path()).load_alone({&slice, 1}, *make_reference_device()->open_stream(1), [] {
  });
  for (int bits = 0; bits < 1 << 16; ++bits) {
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    ASSERT_EQ(std::isnan(values[bits]), exponent == 31 && fraction != 0);
    if (std::isnan(values[bits])) continue;
    const float size = std::ldexp(fraction + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
    ASSERT_EQ(values[bits], (bits >> 15 ? -1 : 1) * (exponent == 31 ? INFINITY : size)) << bits;
  }
}

TEST(HuggingFace, TakesBareNamesOldBuffersAndACopyOfTheTiedTable) {
  const ExportedModel folder("gpt2");
  folder.edit_weights([](ExportedModel::Tensors& tensors) {
    for (auto& [tensor, bytes] : tensors) tensor.name.erase(0, tensor.name.find('.') + 1);
    const std::string table = tensors.back().second;
    tensors.push_back({{"lm_head.weight", "F32", {261, 24}}, table});
    // One byte, which leaves all others unaligned.
    tensors.insert(tensors.begin(), {{"h.0.attn.bias", "BOOL", {1}}, "x"});
  });
  folder.write("config.json", "\xef\xbb\xbf" + read_file(folder / "config.json"));
  const StoredModel model = open_model(folder.path());
  EXPECT_TRUE(model.config.tie_embeddings);
  EXPECT_TRUE(has_made_up_values(model, DType::fp32));

  const ExportedModel untied("llama");
  untied.set(R"("tie_word_embeddings": true)");
  EXPECT_FALSE(open_model(untied.path()).config.tie_embeddings);
}

TEST(HuggingFace, RefusesSettingsByName) {
  const auto check = [](const std::string& family, const std::string& key, const std::string& value,
                        const std::string& inner = "") {
    const ExportedModel folder(family);
    folder.set(fmt::format(R"("{}": {})", key, value));
    EXPECT_THAT(folder.refused(), HasSubstr("config.json: " + key + inner + " = "));
  };
  check("gpt2", "model_type", R"("falcon")");
  check("gpt2", "activation_function", R"("relu")");
  check("gpt2", "scale_attn_weights", "false");
  check("gpt2", "scale_attn_by_inverse_layer_idx", "true");
  check("gpt2", "add_cross_attention", "true");
  check("gpt2", "pruned_heads", R"({"0": [1]})");
  check("gpt2", "n_head", "5");
  check("gpt2", "n_layer", "1e12");
  check("gpt2", "n_embd", R"("24")");
  check("gpt2", "vocab_size", "259");
  check("llama", "hidden_act", R"("relu")");
  check("llama", "head_dim", "7");
  check("llama", "num_key_value_heads", "3");
  check("llama", "num_attention_heads", "10");
  check("llama", "partial_rotary_factor", "0.5");
  check("llama", "sliding_window", "8");
  check("llama", "quantization_config", R"({"quant_method": "gptq"})");
  check("llama", "auto_map", R"({"AutoModelForCausalLM": "own.Model"})");
  check("llama", "rope_scaling", R"({"type": "dynamic", "factor": 2})", ".type");
  check("llama", "layer_types", R"(["sliding_attention", "full_attention"])");
  check("llama", "per_layer_config", R"({"1": {"intermediate_size": 3}})");
  check("mistral", "attention_chunk_size", "4");
  check("qwen2", "layer_types", R"(["sliding_attention", "full_attention"])");
  check("qwen3", "layer_types", R"(["linear_attention", "full_attention"])");
  check("qwen3", "layer_types", R"(["full_attention"])");
  check("qwen3", "rope_scaling", R"({"type": "yarn", "factor": 2, "truncate": false})",
        ".truncate");
  check("qwen3", "rope_scaling", R"({"mrope_section": [1, 2]})", ".mrope_section");
  check("olmo2", "clip_qkv", "8");
  check("gpt_neox", "num_key_value_heads", "2");
  check("gemma2", "use_bidirectional_attention", "true");
  check("gemma3_text", "attn_logit_softcapping", "50");
  check("gemma3_text", "rope_parameters", R"({"sliding_attention": {"rope_type": "linear"}})",
        ".sliding_attention.rope_type");
  check("phi3", "rope_scaling", R"({"type": "su", "short_factor": [1, 2]})", ".short_factor");
  check("smollm3", "no_rope_layers", "[1]");
  check("llama", "rope_scaling", R"({"rope_type": "llama3"})", ".factor");

  const ExportedModel newer("llama");
  newer.set(R"("rope_scaling": null, "rope_parameters": {"rope_type": "ntk"})");
  EXPECT_THAT(newer.refused(), HasSubstr(R"(rope_parameters.rope_type = "ntk" is not supported)"));
}

TEST(HuggingFace, RefusesTensorsByName) {
  const auto refused_with = [](const std::string& members) {
    const ExportedModel folder("gpt2");
    folder.set(members);
    return folder.refused();
  };
  EXPECT_THAT(refused_with(R"("n_layer": 3)"), HasSubstr(R"(lack the tensor "transformer.h.2.)"));
  EXPECT_THAT(refused_with(R"("n_layer": 1)"),
              AllOf(HasSubstr("h.1."), HasSubstr("is no part of")));
  EXPECT_THAT(refused_with(R"("tie_word_embeddings": false)"), HasSubstr("lm_head.weight"));
  EXPECT_THAT(
      refused_with(R"("n_inner": 36)"),
      HasSubstr(R"(c_fc.weight" has the shape [24, 35], where config.json calls for [24, 36])"));
  const ExportedModel folder("llama");
  folder.edit_weights([](ExportedModel::Tensors& tensors) { tensors[0].first.dtype = "I32"; });
  EXPECT_THAT(folder.refused(), HasSubstr(R"("lm_head.weight" is I32)"));
}

TEST(HuggingFace, ExplainsFilesThatItCannotRead) {
  const std::string pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n";
  const ExportedModel folder("llama");
  const std::string weights = read_file(folder / hf_weights_file);
  folder.write(hf_weights_file, weights.substr(0, weights.size() - 1));
  EXPECT_THAT(folder.refused(), HasSubstr("may be cut short"));
  folder.write(hf_weights_file, pointer);
  EXPECT_THAT(folder.refused(), HasSubstr("model.safetensors: is a Git LFS pointer"));
  rename(folder / hf_weights_file, folder / "pytorch_model.bin");
  EXPECT_THAT(folder.refused(), HasSubstr("only as pytorch_model.bin"));
  folder.write(hf_index_file, R"({"weight_map": {"a": "../a.safetensors"}})");
  EXPECT_THAT(folder.refused(), HasSubstr("is not a file in its folder"));
  folder.write(hf_index_file, R"({"weight_map": {"a": ".."}})");
  EXPECT_THAT(folder.refused(), HasSubstr("is not a file in its folder"));
  folder.write(hf_index_file, R"({"weight_map": {"a": "a.safetensors"}})");
  EXPECT_THAT(folder.refused(), HasSubstr("a.safetensors: cannot open"));

  folder.edit("tokenizer.json", R"("post_processor": null)",
              R"("post_processor": {"type": "RobertaProcessing"})");
  EXPECT_THAT(folder.refused(), HasSubstr("post_processor is not supported"));
  folder.write("tokenizer_config.json", R"({"added_tokens_decoder": {"260": {"content": "new"}}})");
  EXPECT_THAT(folder.refused(), HasSubstr("added_tokens_decoder.260"));
  folder.write("tokenizer.json", pointer);
  EXPECT_THAT(folder.refused(), HasSubstr("tokenizer.json: is a Git LFS pointer"));
  folder.write("tokenizer.json", R"({"model": {"type": "BPE", "byte_fallback": true, "merges": [],
                                               "vocab": {"<0x00>": 0, "▁": 1}}})");
  EXPECT_THAT(folder.refused(), HasSubstr("no step that turns spaces into it"));
  rename(folder / "tokenizer.json", folder / "tokenizer.model");
  EXPECT_THAT(folder.refused(), HasSubstr("as SentencePiece writes"));
  folder.write("config.json", "{\n\"a\": 1,\n}");
  EXPECT_THAT(folder.refused(), HasSubstr("config.json: not valid JSON at line 3"));
  remove(folder / "config.json");
  EXPECT_THAT(folder.refused(), HasSubstr("no config.json"));
}

// As a checkpoint of the model's made-up values.
StoredModel saved_and_opened(const StoredModel& model, const Companions& companions,
                             const Path& run, int64_t step = 5) {
  std::vector<TensorSlice> wholes;
  for (const TensorSlice& slice : rectangles_of(model.config)) {
    if (wholes.empty() || wholes.back().name != slice.name) wholes.push_back(slice);
  }
  const HeldSlices held(wholes, 0);
  on_ranks(1, [&](Group& world, Stream& stream) {
    CheckpointWriter(world, {checkpoints_folder(run)})
        .save({.step = step,
               .slices = held.slices,
               .files = model_files(model.config, model.tokenizer, {.end_of_document = 259},
                                    companions)},
              stream);
  });
  return open_model(run);
}

TEST(HuggingFace, SpecialTokensOutlastACheckpoint) {
  const ExportedModel source("llama");
  source.edit("tokenizer.json", R"("version": "1.0")", R"("version": "2.0")");
  source.edit(
      "tokenizer.json", R"("post_processor": null)",
      R"("post_processor": {"type": "TemplateProcessing", "single": [{"ids": [259]}, {"seq": "A"}]})");
  source.set(R"("eos_token_id": [7, 259, 50256], "temperature": 0.6)", "generation_config.json");
  source.set(R"-("eos_token": "(")-", "tokenizer_config.json");  // id 7
  source.write("chat_template.jinja", "{{ messages }}");
  source.write("additional_chat_templates/tool-use.jinja", "{{ tools }}");
  const StoredModel imported = open_model(source.path());

  const TemporaryFolder folder;
  const StoredModel saved = saved_and_opened(imported, imported.companions, folder / "run");
  EXPECT_EQ(saved.step, 5);
  export_model(saved, folder / "out", {});
  for (const StoredModel& model : {imported, saved, open_model(folder / "out")}) {
    EXPECT_EQ(model.special.start, 259);
    EXPECT_THAT(model.special.stops, ElementsAre(7, 259));
    EXPECT_EQ(shape_text(model), shape_text(made_up_model("llama")));
    EXPECT_TRUE(has_made_up_values(model, DType::fp32));
  }
  EXPECT_EQ(read_file(folder / "out/chat_template.jinja"), "{{ messages }}");
  EXPECT_EQ(read_file(folder / "out/additional_chat_templates/tool-use.jinja"), "{{ tools }}");
  EXPECT_THAT(read_file(folder / "out/generation_config.json"), HasSubstr("0.6"));
  EXPECT_EQ(saved.special.end_of_document, 259);
  EXPECT_EQ(open_model(folder / "out").special.end_of_document, 7);

  // Trained from the start with that tokenizer, a model has never seen a start token.
  export_model(saved_and_opened(imported, {}, folder / "fresh"), folder / "plain", {});
  EXPECT_EQ(open_model(folder / "plain").special.start, std::nullopt);
}

TEST(HuggingFace, TakesTheNumbersThatPythonWrites) {
  const ExportedModel source("gpt2");
  EXPECT_THAT(read_file(source / "config.json"), HasSubstr(R"("n_ctx": 19)"));
  source.set(R"("limits": [0.0, Infinity, -Infinity, NaN], "sliding_window": Infinity)");
  source.set(R"("max_time": Infinity)", "generation_config.json");
  const TemporaryFolder out;
  export_model(open_model(source.path()), out.path(), {});
  EXPECT_THAT(read_file(out / "generation_config.json"), HasSubstr(R"("max_time": Infinity)"));
  source.set(R"("layer_norm_epsilon": NaN)");
  EXPECT_THAT(source.refused(), HasSubstr("layer_norm_epsilon = NaN is not a positive number"));
}

TEST(HuggingFace, OnlyTheUseOfATokenBeyondTheEmbeddingIsRefused) {
  const ExportedModel source("gpt2");
  source.edit("tokenizer.json", "\n  ],", R"(, {"id": 260, "content": "<new>"},
      {"id": 261, "content": "[PAD]", "special": true}, {"id": 262, "content": "<newer>"}],)");
  source.set(R"("pad_token": "[PAD]")", "tokenizer_config.json");
  const StoredModel imported = open_model(source.path());
  const TemporaryFolder folder;
  const StoredModel saved = saved_and_opened(imported, imported.companions, folder / "run");
  export_model(saved, folder / "out", {});
  for (const StoredModel& model : {imported, saved, open_model(folder / "out")}) {
    const Tokenizer& tokenizer = model.tokenizer;
    EXPECT_EQ(tokenizer.encode("[PAD]<new>").back(), 260);
    EXPECT_THAT(refusal([&] { tokenizer.encode("<newer>"); }), HasSubstr("only 261 rows"));
    EXPECT_THAT(refusal([&] { tokenizer.encode("[PAD]", SpecialText::becomes_token); }),
                HasSubstr(R"("[PAD]" (id 261))"));
  }
}

TEST(HuggingFace, AnOldMapOfSpecialTokensCountsAsInTransformers) {
  const ExportedModel source("gpt2");
  source.write("special_tokens_map.json", R"-({"eos_token": {"content": "(", "lstrip": false},
      "pad_token": {"content": "(", "lstrip": false},
      "additional_special_tokens": [{"content": ")", "lstrip": false}]})-");
  const StoredModel model = open_model(source.path());
  EXPECT_EQ(model.special.end_of_document, 7);
  const TemporaryFolder out;
  export_model(model, out.path(), {});
  EXPECT_THAT(read_file(out / "tokenizer_config.json"),
              AllOf(HasSubstr(R"-("pad_token": "(")-"), HasSubstr(R"-(")")-"),
                    ::testing::Not(HasSubstr("lstrip"))));

  source.set(R"("added_tokens_decoder": {})", "tokenizer_config.json");
  EXPECT_EQ(open_model(source.path()).special.end_of_document, 259);
}

TEST(StoredModel, RanksNeverMixTheCheckpointsOfARunThatGoesOn) {
  const TemporaryFolder run;
  const StoredModel model = made_up_model("gpt2");
  const StoredModel found[] = {saved_and_opened(model, {}, run.path(), 5),
                               saved_and_opened(model, {}, run.path(), 6)};
  on_ranks(2, [&](Group& world, Stream& stream) {
    EXPECT_THAT(refusal([&] { found[world.rank()].load(world, {}, stream, 60); }),
                HasSubstr("rank 0 found step 5 and rank 1 found step 6"));
  });
}

TEST(HuggingFace, AnExportIsWholeOrAbsentAndReplacesNothing) {
  const TemporaryFolder folder;
  const StoredModel model = made_up_model("gpt2");
  int beats = 0;
  const auto fail_late = [&] {
    if (++beats == 20) throw Error("stopped");
  };
  EXPECT_EQ(message_of<Error>([&] {
              export_model(model, folder / "out", {.shard_bytes = 9000, .heartbeat = fail_late});
            }),
            "stopped");
  EXPECT_TRUE(is_empty(folder.path()));

  folder.write("out/notes.txt", "mine");
  for (const char* name : {"out", "out/notes.txt"}) {
    EXPECT_THAT(refusal([&] { export_model(model, folder / name, {}); }),
                HasSubstr("already exists"));
  }
  EXPECT_THAT(names_in(folder.path()), ElementsAre("out"));
  EXPECT_EQ(read_file(folder / "out/notes.txt"), "mine");
}

}  // namespace
}  // namespace triax::testing
