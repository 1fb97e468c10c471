// Logits, greedy text and token ids against transformers, on import and after export.
#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/line_log.h"
#include "corpus/tokens/token_file.h"
#include "model/hf/family.h"
#include "model/infer/with_model.h"
#include "model/load/open_model.h"
#include "support/support.h"
#include "train/loop/trial.h"

namespace triax::testing {
namespace {

using namespace model;
using namespace runtime;

constexpr float logit_tolerance = 1e-3F;
constexpr float random_logit_tolerance = 2e-4F;

const std::string peer_prompt =
    "The ship left the harbour at dawn, and the crew didn't know where it was going. By the "
    "third day the captain had";

// Beside the licence: what splitting patterns treat in different ways.
const std::string awkward_text =
    "In 1969,   12345 km\t\t7 I'LL we've\r\n\r\n  naïve Ångström 東京は晴れ ٣٤ x²  🙂🙂\n\n\n"
    "for (i = 0; i < 10; ++i) {\n        sum += 3.14e-2;\n}   ";

class Transformers : public ::testing::Test {
 protected:
  Transformers() {
    folder.write("prompt.txt", peer_prompt);
    folder.write("text.txt", read_file(source_path("LICENSE")) + awkward_text);
    folder.write("documents.jsonl", R"({"text": "The tide turns at noon, and the boats come home."}
{"text": "Bread needs flour, water, salt and time."}
{"text": "She read the letter twice, folded it, and put it back in the drawer."}
{"text": "A licence says what you may do with the work."}
)");
  }

  std::string run(const std::vector<std::string>& words) const {
    const Outcome outcome = run_program(words, folder.path());
    if (outcome.status != 0) throw Error("{} failed: {}", words[1], outcome.err);
    return outcome.out;
  }

  void run_peer(std::vector<std::string> words) const {
    words.insert(words.begin(),
                 {torch_python(), source_path("tests/model/hf/peer.py"), triax_program()});
    run(words);
  }

  template <typename T>
  std::vector<T> read_numbers(const std::string& file) const {
    const std::string bytes = read_file(folder / file);
    std::vector<T> numbers(bytes.size() / sizeof(T));
    std::memcpy(numbers.data(), bytes.data(), bytes.size());
    return numbers;
  }

  // `results` are the prefixes of the peer's files. The first has the greedy text.
  void expect_agreement(const Path& path, const std::vector<std::string>& results,
                        float tolerance = logit_tolerance) const {
    const StoredModel stored = open_model(folder / path);
    std::vector<int32_t> prompt = stored.tokenizer.encode(peer_prompt);
    if (stored.special.start) prompt.insert(prompt.begin(), *stored.special.start);
    std::vector<float> logits;
    with_model(stored, {}, [&](LoadedModel& model, Group&) {
      for (const size_t length : {size_t{1}, prompt.size() / 2, prompt.size()}) {
        const std::vector<float> next = next_logits(model, std::span(prompt).first(length));
        logits.insert(logits.end(), next.begin(), next.end());
      }
      EXPECT_EQ(model.generate(prompt, {.max_tokens = 16, .sampling = {0}}, nullptr).at(0).tokens,
                read_numbers<int32_t>(results[0] + ".greedy_ids"))
          << path;
    });

    for (const std::string& result : results) {
      SCOPED_TRACE(result);
      EXPECT_EQ(stored.tokenizer.encode(read_file(folder / "text.txt")),
                read_numbers<int32_t>(result + ".text"));
      ASSERT_EQ(prompt, read_numbers<int32_t>(result + ".prompt"));
      const std::vector<float> theirs = read_numbers<float>(result + ".logits");
      float worst = 0;
      ASSERT_EQ(theirs.size(), logits.size());
      for (size_t i = 0; i < logits.size(); ++i) {
        ASSERT_NEAR(logits[i], theirs[i], tolerance) << "logit " << i;
        worst = std::max(worst, std::abs(logits[i] - theirs[i]));
      }
      fmt::print("{}: logits differ by at most {:.1e}\n", result, worst);
    }
    // Of a run of fallback bytes that is partly not UTF-8, transformers replaces every byte.
    if (stored.tokenizer.find_token("<0x00>")) return;
    EXPECT_EQ(run({triax_program(), "generate", path, "--prompt", peer_prompt, "--temperature", "0",
                   "--max-tokens", "16"}),
              peer_prompt + read_file(folder / (results[0] + ".greedy")) + "\n");
  }

  // The model's parameters under triax's names.
  Matrices weights_of(const std::string& name) const {
    const StoredModel stored = open_model(folder / name);
    Matrices weights;
    PlainMemoryStream stream;
    for (const HfTensor& tensor : hf_tensors(stored.config)) {
      const auto [rows, cols] = tensor.whole;
      std::vector<float>& values = weights[tensor.parameter];
      values.resize(rows * cols);
      const TensorSlice slice{tensor.parameter,
                              rows,
                              cols,
                              {{0, rows}, {0, cols}},
                              Tensor::dense(values.data(), DType::fp32, rows, cols)};
      stored.load_alone({&slice, 1}, stream, [] {});
    }
    return weights;
  }

  // With the settings and the batches of families.py.
  Trial trial_of(const std::string& name, Layout layout) const {
    constexpr int64_t length = 29;
    Trial trial;
    trial.config.model = open_model(folder / name).config;
    trial.config.document_mask = false;
    trial.config.optimizer = {};
    trial.config.train = {
        .sequence_length = length, .global_batch = 3, .micro_batch = 1, .z_loss = 0.01};
    trial.config.parallel.layout = layout;
    trial.initial = [weights = weights_of(name)](const std::string& parameter, int64_t index) {
      return weights.at(parameter).at(index);
    };
    trial.read = [ids = read_numbers<int32_t>("batches.ids")](int step, int64_t index,
                                                              corpus::Sample& sample) {
      const auto first = ids.begin() + (3 * step + index) * (length + 1);
      sample = {{first, first + length + 1}, {0}};
    };
    return trial;
  }

  void expect_gradients_agree(const std::string& name, Layout layout) const {
    Trial trial = trial_of(name, layout);
    trial.steps = 1;
    const TrialResult result = run_trial(trial);
    EXPECT_NEAR(result.losses[0], read_numbers<float>(name + ".losses")[0], 1e-5) << name;
    double worst = 0;
    for (const auto& [parameter, theirs] : weights_of(name + ".gradient")) {
      const double error = distance(result.gradients.at(parameter), theirs) / norm_of(theirs);
      EXPECT_LE(error, 1e-4) << name << ": " << parameter;
      worst = std::max(worst, error);
    }
    fmt::print("{} on {} ranks: gradients differ by at most {:.1e}\n", name, layout.ranks(), worst);
  }

  // PyTorch iterates in bf16, and so is only as near to triax as to its own iteration in fp32.
  void expect_muon_agrees(Layout layout) const {
    Trial trial = trial_of("llama", layout);
    trial.steps = 10;
    trial.config.optimizer.kind = train::OptimizerConfig::Kind::muon;
    const Matrices before = weights_of("llama");
    const Matrices ours = run_trial(trial).weights;
    const Matrices exact = weights_of("llama.muon-fp32");
    double from_exact = 0;
    double from_rounded = 0;
    for (const auto& [name, rounded] : weights_of("llama.muon")) {
      const double length = distance(before.at(name), rounded);
      EXPECT_LE(distance(ours.at(name), exact.at(name)), 1e-3 * length) << name;
      EXPECT_LE(distance(ours.at(name), rounded), 1.05 * distance(exact.at(name), rounded)) << name;
      from_exact = std::max(from_exact, distance(ours.at(name), exact.at(name)) / length);
      from_rounded = std::max(from_rounded, distance(ours.at(name), rounded) / length);
    }
    fmt::print(
        "ten Muon steps on {} ranks differ by {:.1e} of their length, and by {:.1e} from fp32\n",
        layout.ranks(), from_rounded, from_exact);
  }

  // Long enough for every parameter to leave its initial values.
  void train(const std::string& output, const std::string& model) const {
    folder.write("run.toml", fmt::format(R"(output = "{}"
precision = "fp32"
model = {{ layers = 2, hidden = 32, heads = 4, max_positions = 128, {} }}
data = {{ tokenizer = "tokenizer", sources = [{{ name = "text", paths = ["tokens"] }}] }}
validation = {{ fraction = 0 }}
train = {{ steps = 30, sequence_length = 32, global_batch = 4 }}
optimizer = {{ lr = 0.02 }}
parallel = {{ tensor = 2, threads = 1 }}
)",
                                         output, model));
    run({triax_program(), "train", "run.toml"});
  }

  double validation_loss(const std::string& output) const {
    const std::string events = read_file(folder / output / "events.jsonl");
    for (const std::string_view line : finished_lines(events)) {
      const auto event = nlohmann::json::parse(line);
      if (event["event"] == "validation") return event["loss"];
    }
    return NAN;
  }

  std::string scores(const std::string& model, const std::string& data) const {
    return run({triax_program(), "eval", model, "--task", "perplexity", "--data", data});
  }

  // Tokenizes and takes a step at a rate of 0, all with the defaults but for fp32.
  void expect_unchanged_by_training(const std::string& name, const std::string& model) const {
    run({triax_program(), "tokenize", "documents.jsonl", "--tokenizer", model, "--output",
         "tokens"});
    const corpus::TokenFile file(folder / "tokens");
    std::vector<int32_t> ids(file.tokens());
    file.read(0, ids, file.info()->vocab_size);
    EXPECT_EQ(ids, read_numbers<int32_t>(name + ".ids"));

    run({triax_program(), "tokenize", "prompt.txt", "--tokenizer", model, "--output", "trained"});
    folder.write("run.toml", fmt::format(R"(output = "run"
precision = "fp32"
model = {{ from = "{}" }}
data = {{ sources = [{{ name = "text", paths = ["trained"] }}] }}
validation = {{ sources = [{{ name = "held", paths = ["tokens"] }}] }}
train = {{ steps = 1, sequence_length = 16, global_batch = 1 }}
optimizer = {{ lr = 0 }}
)",
                                         model));
    run({triax_program(), "train", "run.toml"});
    const double theirs = std::stod(read_file(folder / (name + ".loss")));
    EXPECT_NEAR(validation_loss("run"), theirs, 1e-4);
    const std::string before = scores(model, "documents.jsonl");
    EXPECT_EQ(scores("run", "documents.jsonl"), before);
    EXPECT_EQ(scores("run", "tokens"), before);
    fmt::print("{}: validation loss {:.6f}, and {:.6f} in transformers\n{}", name,
               validation_loss("run"), theirs, before);
  }

  TemporaryFolder folder;
};

TEST_F(Transformers, AgreesOnItsTinyModelsAndOnOurs) {
  SKIP_WITHOUT(torch_python());
  run({triax_program(), "tokenizer", "train", "text.txt", "--vocab-size", "500", "--output",
       "tokenizer"});
  run({triax_program(), "tokenize", "text.txt", "--tokenizer", "tokenizer", "--output", "tokens"});
  const std::map<std::string, std::string> ours = {
      {"trained-gpt2", R"(family = "gpt2")"},
      {"trained-grouped", "kv_heads = 2, tie_embeddings = false"},
      {"trained-llama", R"(family = "llama", kv_heads = 2)"},
      {"trained-as-qwen3",
       R"(family = "llama", qk_norm = true, window = 9, window_pattern = "LS")"},
      {"trained-neox", R"(family = "gpt_neox", kv_heads = 2)"},
      {"trained-gemma3", R"(family = "gemma3_text", window = 9, window_pattern = "SL")"}};
  std::vector<std::string> words = {"--random"};
  for (const auto& [name, model] : ours) {
    train(name, model);
    words.push_back(fmt::format("{0}={0}", name));
  }
  run_peer(words);

  for (const auto& [name, model] : ours) expect_agreement(name, {name + ".export"});
  for (const std::string name : {"gpt2-f16", "gpt2-untied", "llama-bf16", "llama-scaled"}) {
    expect_agreement(name, {name + ".import", name + ".export"});
  }
  EXPECT_TRUE(exists(folder / "llama-scaled/model.safetensors.index.json"));
}

TEST_F(Transformers, AgreesOnLogitsGradientsAndExportsOfEveryFamily) {
  SKIP_WITHOUT(torch_python());
  run_peer({"--families"});
  std::set<std::string> met = {"gpt2"};  // PyTorch.* has its gradients
  for (const Path& losses : expand_glob(folder / "*.losses")) {
    const std::string name = losses.stem();
    met.insert(open_model(folder / name).config.family);
    expect_agreement(name, {name + ".import", name + ".export"}, random_logit_tolerance);
    expect_gradients_agree(name, {1, 1, 1});
    expect_gradients_agree(name, {2, 2, 2, 1, name.starts_with("mixtral") ? 2 : 1});
  }
  EXPECT_THAT(met, ::testing::UnorderedElementsAreArray(family_names()));
  expect_muon_agrees({1, 1, 1});
  expect_muon_agrees({2, 2, 3});
}

TEST_F(Transformers, AgreesOnPythia) {
  SKIP_WITHOUT(torch_python());
  const Path pythia = hub_model("EleutherAI/pythia-70m");
  SKIP_WITHOUT(pythia);
  run_peer({"pythia=" + pythia.string()});
  // All of its logits are above 1,000, where fp32 has steps of 1e-4.
  expect_agreement(pythia, {"pythia.import", "pythia.export"}, 1e-5F * 1000);
}

// Not every mirror of the Hub has SmolLM2. The tiny models above cover its family without it.
Path second_published_model() {
  Path smol = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct");
  if (exists(smol)) return smol;
  fmt::print("SmolLM2 cannot be fetched, so DistilGPT2 takes its place\n");
  return hub_model("distilbert/distilgpt2");
}

TEST_F(Transformers, AgreesOnPublishedModels) {
  SKIP_WITHOUT(torch_python());
  const Path gpt2 = hub_model("openai-community/gpt2");
  SKIP_WITHOUT(gpt2);
  const Path second = second_published_model();
  SKIP_WITHOUT(second);
  run_peer({"gpt2=" + gpt2.string(), "second=" + second.string()});
  expect_agreement(gpt2, {"gpt2.import", "gpt2.export"});
  expect_agreement(second, {"second.import", "second.export"});
}

TEST_F(Transformers, AModelWithAStartTokenIsUnchangedByTrainingAtRateZero) {
  SKIP_WITHOUT(torch_python());
  run_peer({"--random", "--loss"});
  expect_unchanged_by_training("llama-scaled", "llama-scaled");
}

TEST_F(Transformers, SmolLm2IsUnchangedByTrainingAtRateZero) {
  SKIP_WITHOUT(torch_python());
  const Path model = second_published_model();
  SKIP_WITHOUT(model);
  run_peer({"--loss", "published=" + model.string()});
  expect_unchanged_by_training("published", model);
}

}  // namespace
}  // namespace triax::testing
