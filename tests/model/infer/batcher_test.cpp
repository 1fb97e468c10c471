// Requests that share decoding steps.
#include "model/infer/batcher.h"

#include <gtest/gtest.h>

#include <map>

#include "model/hf/model_of.h"
#include "model/infer/with_model.h"
#include "model/tokenizer/bpe_trainer.h"

namespace triax::testing {
namespace {

using namespace model;

constexpr int64_t batcher_context = 700;

StoredModel random_stored_model(const std::string& family) {
  StoredModel stored{.config = model_of(family, {.layers = 2,
                                                 .hidden = 32,
                                                 .heads = 4,
                                                 .kv_heads = 2,
                                                 .mlp_hidden = 48,
                                                 .vocab = 257,
                                                 .max_positions = batcher_context}),
                     .tokenizer = train_bpe({}, min_trained_vocab_size)};
  stored.load = [](runtime::Group&, std::span<const TensorSlice> slices, runtime::Stream& stream,
                   double) {
    for (const TensorSlice& slice : slices) {
      std::vector<float> values;
      std::vector<Bf16> rounded;
      for (int64_t row = slice.region.rows.begin; row < slice.region.rows.end; ++row) {
        for (int64_t col = slice.region.cols.begin; col < slice.region.cols.end; ++col) {
          rounded.push_back(to_bf16(values.emplace_back(
              0.4F * random_normal(derive_key(1, slice.name), row * slice.cols + col))));
        }
      }
      stream.upload(
          slice.values.dtype == DType::fp32 ? static_cast<void*>(values.data()) : rounded.data(),
          slice.values);
    }
  };
  return stored;
}

BatchRequest random_request(int64_t id) {
  BatchRequest request{.id = id, .alternatives = 2, .rates_prompt = id % 3 == 0};
  request.prompt.resize(1 + random_bits(2, id) % (id % 4 == 0 ? batcher_context : 20));
  for (size_t i = 0; i < request.prompt.size(); ++i)
    request.prompt[i] = static_cast<int32_t>(random_bits(id, i) % 256);
  request.options = {.max_tokens = static_cast<int64_t>(random_bits(3, id) % 20),
                     .seed = static_cast<uint64_t>(id)};
  return request;
}

// By request: the id and the log-probability of each token that was rated or drawn.
using Transcripts = std::map<int64_t, std::vector<std::pair<int32_t, double>>>;

void take_step(Batcher& batcher, Transcripts& transcripts) {
  for (BatchUpdate& update : batcher.step()) {
    if (update.token) update.prompt_ratings.push_back(*update.token);
    for (const TokenRating& rating : update.prompt_ratings) {
      transcripts[update.request].emplace_back(rating.chosen.id, rating.chosen.log_probability);
    }
  }
}

TEST(Batcher, ARequestGetsTheBitsThatItGetsAlone) {
  for (const auto& [family, trial] : {std::pair("gpt2", ModelTrial{}),
                                      {"gemma2", {.dtype = DType::bf16}},
                                      {"qwen3", {.layout = {2, 2, 1}}}}) {
    const StoredModel stored = random_stored_model(family);
    with_model(stored, trial, [&](LoadedModel& loaded, runtime::Group&) {
      const auto batcher = start_batcher(loaded, stored.tokenizer, {6, batcher_context});
      Transcripts alone;
      Transcripts together;
      for (int64_t id = 0; id < 40; ++id) {
        for (batcher->add(random_request(id)); !batcher->is_idle();) take_step(*batcher, alone);
      }
      for (int64_t id = 0; id < 40 || !batcher->is_idle(); ++id) {
        if (id < 40) batcher->add(random_request(id));
        if (id % 7 == 6) batcher->cancel(id - 2);
        take_step(*batcher, together);
      }
      for (auto& [id, tokens] : alone) {
        if (id % 7 == 4) tokens.resize(together[id].size());
        EXPECT_EQ(together[id], tokens) << id;
      }
    });
  }
}

TEST(Batcher, AgreesWithGenerationAndScoring) {
  const StoredModel stored = random_stored_model("llama");
  with_model(stored, {}, [&](LoadedModel& loaded, runtime::Group&) {
    BatchRequest request = random_request(12);
    request.options.max_tokens = 9;
    const auto rated = std::ssize(request.prompt) - 1;
    const double score =
        loaded.score(std::vector<ScoreRequest>{{request.prompt, rated}}, nullptr)[0]
            .log_probability;
    const std::vector<int32_t> tokens =
        loaded.generate(request.prompt, request.options, nullptr)[0].tokens;

    const auto batcher = start_batcher(loaded, stored.tokenizer, {1, batcher_context});
    Transcripts transcripts;
    for (batcher->add(request); !batcher->is_idle();) take_step(*batcher, transcripts);
    double sum = 0;
    std::vector<int32_t> drawn;
    for (int64_t i = 0; const auto& [id, odds] : transcripts[12])
      i++ < rated ? void(sum += odds) : drawn.push_back(id);
    EXPECT_NEAR(sum, score, 1e-5 * std::abs(score));
    EXPECT_EQ(drawn, tokens);
  });
}

TEST(Batcher, ATurnComputesOnlyWhatIsNew) {
  const StoredModel stored = random_stored_model("llama");
  with_model(stored, {}, [&](LoadedModel& loaded, runtime::Group&) {
    const auto batcher = start_batcher(loaded, stored.tokenizer, {1, batcher_context});
    Transcripts transcripts;
    BatchRequest request{.prompt = {1, 2, 3, 4, 5, 6},
                         .options = {.max_tokens = 4, .sampling = {.temperature = 0}},
                         .reuses_cache = true};
    const auto answer = [&] {
      const int64_t before = batcher->computed_tokens();
      for (batcher->add(request); !batcher->is_idle();) take_step(*batcher, transcripts);
      ++request.id;
      return batcher->computed_tokens() - before;
    };
    EXPECT_EQ(answer(), 6 + 3);
    for (const auto& [id, odds] : transcripts[0]) request.prompt.push_back(id);
    request.prompt.push_back(7);
    EXPECT_EQ(answer(), 2 + 3);
    request.reuses_cache = false;
    EXPECT_EQ(answer(), 11 + 3);
    EXPECT_EQ(transcripts[1], transcripts[2]);
  });
}

TEST(Batcher, PromptsOfEveryLengthFitTheReservedMemory) {
  const StoredModel stored = random_stored_model("olmo2");
  with_model(stored, {}, [&](LoadedModel& loaded, runtime::Group&) {
    const auto batcher = start_batcher(loaded, stored.tokenizer, {3, batcher_context});
    int64_t endings = 0;
    for (int64_t length = 1; length <= batcher_context; length += 1 + length / 64) {
      batcher->add({.prompt = std::vector<int32_t>(length),
                    .options = {.max_tokens = 2},
                    .alternatives = 0,
                    .rates_prompt = length % 2 == 0});
      --endings;
    }
    while (!batcher->is_idle()) {
      for (const BatchUpdate& update : batcher->step()) endings += update.ending ? 1 : 0;
    }
    EXPECT_EQ(endings, 0);
  });
}

}  // namespace
}  // namespace triax::testing
