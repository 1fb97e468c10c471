// The model and the optimizer against PyTorch. pytorch/make_fixture.py made the fixtures.
#include <cstring>

#include "model/checkpoint/safetensors.h"
#include "model/hf/model_of.h"
#include "runtime/backends/reference/reference.h"
#include "support/support.h"
#include "train/loop/trial.h"

namespace triax::testing {
namespace {

using namespace corpus;
using namespace model;
using namespace runtime;

Matrices read_fixture(const std::string& family, const std::string& prefix) {
  const std::string file = family + ".safetensors";
  const std::string bytes = read_file(source_path("tests/train/loop/pytorch") / file);
  Matrices matrices;
  for (const auto& [name, tensor] : parse_safetensors_header(bytes, std::ssize(bytes))) {
    if (!name.starts_with(prefix)) continue;
    std::vector<float>& values = matrices[name.substr(prefix.size())];
    values.resize(tensor.bytes.size() / sizeof(float));
    std::memcpy(values.data(), &bytes[tensor.bytes.begin], tensor.bytes.size());
  }
  return matrices;
}

Trial fixture_trial(const std::string& family) {
  constexpr int length = 10;
  constexpr int batch = 3;
  Trial trial;
  trial.steps = 10;
  trial.config.model = model_of("gpt2", {.layers = 2,
                                         .hidden = 16,
                                         .heads = 2,
                                         .kv_heads = 2,
                                         .mlp_hidden = 24,
                                         .vocab = 37,
                                         .max_positions = length});
  if (family == "llama") {
    ModelConfig& model = trial.config.model;
    set_family(model, family);
    model.hidden = 24;
    model.block.attention.heads = 4;
    model.block.mlp.width = 20;
    model.tie_embeddings = false;
    model.block.attention.rotary =
        RotaryConfig{100, RopeScaling{.factor = 8, .original_positions = 64}};
  }
  trial.config.train = {.sequence_length = length, .global_batch = batch, .micro_batch = 2};
  trial.config.optimizer = {};
  trial.initial = [weights = read_fixture(family, "initial/")](const std::string& name,
                                                               int64_t index) {
    return weights.at(name).at(index);
  };
  trial.read = [all = read_fixture(family, "")](int step, int64_t index, Sample& sample) {
    const int64_t row = step * batch + index;
    const auto tokens = all.at("tokens").begin() + row * (length + 1);
    sample = {.tokens = std::vector<int32_t>(tokens, tokens + length + 1)};
    for (int at = 0; at < length; ++at) {
      if (all.at("starts")[row * length + at] != 0) sample.document_starts.push_back(at);
    }
  };
  return trial;
}

void expect_like_pytorch(const Trial& trial) {
  const TrialResult result = run_trial(trial);
  const std::string& family = trial.config.model.family;
  const Matrices all = read_fixture(family, "");
  for (int step = 0; step < trial.steps; ++step) {
    EXPECT_NEAR(result.losses[step], all.at("losses")[step], 1e-5) << "step " << step;
    EXPECT_NEAR(result.norms[step], all.at("norms")[step], 1e-5 * result.norms[step]);
  }
  EXPECT_GT(result.norms[0], 1);  // so that clipping takes part
  expect_close_gradients(result.gradients, read_fixture(family, "gradient/"));
  expect_close_weights(result.weights, read_fixture(family, "final/"), trial.lr, 1e-3);
}

class PyTorch : public ::testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(Family, PyTorch, ::testing::Values("gpt2", "llama"),
                         [](const auto& family) { return family.param; });

TEST_P(PyTorch, ReferenceBackEndMatches) {
  Trial trial = fixture_trial(GetParam());
  trial.device = make_reference_device();
  expect_like_pytorch(trial);
}

TEST_P(PyTorch, CpuBackEndMatches) { expect_like_pytorch(fixture_trial(GetParam())); }

TEST_P(PyTorch, EightRanksMatch) {
  Trial trial = fixture_trial(GetParam());
  trial.config.parallel.layout = {2, 2, 2};
  expect_like_pytorch(trial);
}

TEST_P(PyTorch, WithoutDocumentMasksAttentionIsCausalOverTheWholeSequence) {
  Trial masked = fixture_trial(GetParam());
  masked.read = [read = masked.read](int step, int64_t index, Sample& sample) {
    read(step, index, sample);
    sample.document_starts = {0};
  };
  Trial unmasked = fixture_trial(GetParam());
  unmasked.config.document_mask = false;
  expect_close(run_trial(unmasked), run_trial(masked), masked.lr);
}

}  // namespace
}  // namespace triax::testing
