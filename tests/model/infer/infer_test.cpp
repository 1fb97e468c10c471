// Scoring and decoding against the training model, and sampling against its definition.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

#include "base/error.h"
#include "model/hf/model_of.h"
#include "model/infer/generate.h"
#include "model/infer/sampling.h"
#include "model/infer/scorer.h"
#include "model/infer/with_model.h"
#include "model/tokenizer/bpe_trainer.h"
#include "runtime/backends/cpu/cpu.h"
#include "runtime/transports/threads/threads.h"
#include "support/support.h"
#include "train/loop/worker.h"

namespace triax::testing {
namespace {

using namespace corpus;
using namespace model;
using namespace runtime;
using namespace train;

using Ids = std::vector<int32_t>;
using ::testing::ElementsAre;

const Layout inference_layouts[] = {{1, 1, 1}, {2, 1, 1}, {1, 3, 1}, {1, 1, 3}, {2, 2, 2}};

// A token for each byte, <|endoftext|>, and six rows without a token.
StoredModel random_model(const std::string& family, float deviation = 0.3F) {
  const auto load = [deviation](std::span<const TensorSlice> slices, Stream& stream,
                                const Heartbeat&) {
    for (const TensorSlice& slice : slices) {
      const uint64_t key = derive_key(7, slice.name);
      const float mean = slice.name.ends_with("norm.weight") ? 1 : 0;
      std::vector<float> values;
      for (int64_t row = slice.region.rows.begin; row < slice.region.rows.end; ++row) {
        for (int64_t col = slice.region.cols.begin; col < slice.region.cols.end; ++col) {
          values.push_back(mean + deviation * random_normal(key, row * slice.cols + col));
        }
      }
      const Tensor& out = slice.values;
      stream.run(Copy{Tensor::dense(values.data(), DType::fp32, out.rows, out.cols), out});
    }
  };
  StoredModel stored{
      .config = model_of(family, {.layers = 3,
                                  .hidden = 32,
                                  .heads = 4,
                                  .kv_heads = family == "llama" ? 2 : 4,
                                  .mlp_hidden = 48,
                                  .vocab = 263,
                                  .max_positions = 140,
                                  .tie_embeddings = family == "gpt2"}),
      .tokenizer = train_bpe({}, min_trained_vocab_size),
      .special = {.end_of_document = 256, .stops = {256}},
      .load = [load](Group&, auto slices, Stream& stream, double) { load(slices, stream, {}); },
      .load_alone = load};
  if (family == "phi3") {
    stored.config.block.attention.rotary->scaling = {.factor = 2,
                                                     .original_positions = 50,
                                                     .kind = RopeScaling::Kind::longrope,
                                                     .short_factors = {1, 1, 2, 2},
                                                     .long_factors = {2, 3, 4, 5}};
  }
  return stored;
}

// The summed log-probability of all tokens but the first, from the trainer's own forward pass, as
// the start of a text of `whole` tokens.
double trainer_score(StoredModel stored, const Ids& tokens, int64_t whole) {
  if (stored.config.is_long(whole - 1)) {
    RopeScaling& scaling = *stored.config.block.attention.rotary->scaling;
    scaling.short_factors = scaling.long_factors;
  }
  if (tokens.size() < 2) return 0;
  const RunConfig config{
      .precision = DType::fp32,
      .model = stored.config,
      .train = {.sequence_length = std::ssize(tokens) - 1, .global_batch = 1, .micro_batch = 1}};
  const std::unique_ptr<Device> device = make_cpu_device();
  double loss = 0;
  run_thread_ranks(1, *device, 60, [&](Group& world) {
    Mesh mesh(world, {});
    const std::unique_ptr<Stream> stream = device->open_stream(1);
    Worker worker(config, mesh, *device, *stream, 8 << 20);
    worker.optimizer().restore([&](auto slices) { stored.load(world, slices, *stream, 60); });
    loss = worker.score({1}, [&](int64_t, Sample& sample) { sample = {tokens, {0}}; })[0];
  });
  return -loss * static_cast<double>(tokens.size() - 1);
}

// Most start with a part of an earlier one, and some repeat one whole.
std::vector<ScoreRequest> related_requests(uint64_t seed, int count) {
  uint64_t draws = 0;
  const auto below = [&](size_t limit) { return random_bits(seed, draws++) % limit; };
  std::vector<ScoreRequest> requests;
  for (int index = 0; index < count; ++index) {
    Ids tokens = index > 0 && below(5) > 0 ? requests[below(index)].tokens : Ids{3};
    if (below(2) == 0) tokens.resize(1 + below(tokens.size()));
    for (auto more = below(4) == 0 ? below(120) : below(3); more > 0 && tokens.size() < 141;
         --more) {
      tokens.push_back(static_cast<int32_t>(below(257)));
    }
    const auto scored = static_cast<int64_t>(below(tokens.size()));
    requests.push_back({tokens, scored});
  }
  return requests;
}

TEST(Scoring, SharedStartsGiveTheTrainersScoresOnAnyLayout) {
  for (const std::string& family : family_names()) {
    const StoredModel stored = random_model(family);
    const std::vector<ScoreRequest> requests =
        related_requests(1 + (family == "llama" ? 1 : 0), 40);
    std::vector<double> expected;
    expected.reserve(requests.size());
    for (const auto& [tokens, scored] : requests) {
      expected.push_back(
          trainer_score(stored, tokens, tokens.size()) -
          trainer_score(stored, {tokens.begin(), tokens.end() - scored}, tokens.size()));
    }
    for (const Layout layout : inference_layouts) {
      for (const int64_t pack_tokens : {8, 1536}) {
        with_model(stored, {layout, DType::fp32, pack_tokens}, [&](LoadedModel& model, Group&) {
          const std::vector<Score> scores = model.score(requests, nullptr);
          for (size_t i = 0; i < requests.size(); ++i) {
            EXPECT_NEAR(scores[i].log_probability, expected[i], 1e-5 * (1 - expected[i])) << i;
          }
          EXPECT_TRUE(model.score({}, nullptr).empty());
        });
      }
    }
  }
}

// The error is measured against how far the scores are from those of a model that knows nothing.
TEST(Scoring, Int8WeightsStayCloseToFp32OnAnyLayout) {
  const std::vector<ScoreRequest> requests = related_requests(3, 60);
  for (const std::string& family : family_names()) {
    StoredModel stored = random_model(family, 0.1F);
    ExpertConfig& experts = stored.config.block.mlp.experts;
    experts.per_token = experts.count;  // or rounding would change some picks
    std::vector<Score> exact;
    with_model(stored, {},
               [&](LoadedModel& model, Group&) { exact = model.score(requests, nullptr); });
    for (const Layout layout : inference_layouts) {
      with_model(stored, {layout, DType::int8}, [&](LoadedModel& model, Group&) {
        const std::vector<Score> scores = model.score(requests, nullptr);
        double error = 0;
        double signal = 0;
        for (size_t i = 0; i < requests.size(); ++i) {
          error += std::abs(scores[i].log_probability - exact[i].log_probability);
          signal += std::abs(exact[i].log_probability + std::log(263) * requests[i].scored);
        }
        EXPECT_LT(error, 0.02 * signal) << family;
      });
    }
  }
}

TEST(Int8Weights, KeepEachValueToHalfAStepOfItsRunAndKeepWhatIsNotFinite) {
  constexpr int64_t cols = 2 * scaled_depth + 9;
  std::vector<float> values(3 * cols);
  for (int64_t i = 0; i < 2 * cols; ++i)
    values[i] = random_normal(1, i) * (i < scaled_depth ? 100 : 1);
  values[cols + scaled_depth] = INFINITY;
  values[2 * cols - 1] = NAN;
  std::vector<int8_t> rounded(values.size());
  std::array<float, 9> scales{};
  quantize_weights(Tensor::dense(values.data(), DType::fp32, 3, cols),
                   Tensor::dense(rounded.data(), DType::int8, 3, cols),
                   Tensor::dense(scales.data(), DType::fp32, 3, 3));
  EXPECT_LT(scales[1], 5.0 / 127);
  for (int64_t i = 0; i < 3 * cols; ++i) {
    const int64_t run = i / cols * 3 + i % cols / scaled_depth;
    if (run == 4 || run == 5) {
      ASSERT_TRUE(std::isnan(scales[run]));
    } else {
      ASSERT_NEAR(rounded[i] * scales[run], values[i], 0.501 * scales[run]) << i;
    }
  }
}

TEST(Scoring, ComputesEachDistinctStartOnce) {
  const std::vector<ScoreRequest> requests = related_requests(5, 200);
  std::set<Ids> starts;
  for (const auto& [tokens, scored] : requests) {
    for (size_t size = 1; size < tokens.size() && scored > 0; ++size) {
      starts.emplace(tokens.begin(), tokens.begin() + size);
    }
  }
  const std::vector<Pack> packs = pack_requests(requests, 1 << 20, {});
  ASSERT_EQ(packs.size(), 1);
  EXPECT_EQ(packs[0].ids.size(), starts.size());
  for (const Pack& pack : pack_requests(requests, 50, {})) EXPECT_LE(pack.ids.size(), 200);
}

TEST(Scoring, OfEqualLogitsOnlyTheFirstIsGreedy) {
  with_model(random_model("gpt2", 0), {{2, 1, 1}}, [](LoadedModel& model, Group&) {
    const ScoreRequest requests[] = {{{5, 0, 0}, 2}, {{5, 0, 1}, 2}, {{5, 132}, 1}};
    const std::vector<Score> scores = model.score(requests, nullptr);
    EXPECT_NEAR(scores[0].log_probability, -2 * std::log(263), 1e-6);
    EXPECT_THAT((std::vector{scores[0].greedy, scores[1].greedy, scores[2].greedy}),
                ElementsAre(true, false, false));
  });
}

TEST(Scoring, ADivergedModelIsAnError) {
  for (const DType precision : {DType::fp32, DType::bf16, DType::int8}) {
    with_model(random_model("llama", NAN), {{1, 2, 1}, precision}, [](LoadedModel& model, Group&) {
      const ScoreRequest request{{5, 6}, 1};
      EXPECT_THROW(model.score({&request, 1}, nullptr), Error);
    });
  }
}

TEST(Decoding, GreedyTokensAreThoseThatScoringFindsLikeliest) {
  for (const std::string& family : family_names()) {
    StoredModel stored = random_model(family);
    stored.config.vocab = 257;
    stored.special.stops = {};
    for (const Layout layout : inference_layouts) {
      with_model(stored, {layout}, [&](LoadedModel& model, Group&) {
        Ids tokens = {3, 60, 7, 7, 0, 41, 19};
        const GenerateOptions options{.max_tokens = 30, .sampling = {0}, .samples = 2};
        const std::vector<Continuation> samples = model.generate(tokens, options, nullptr);
        EXPECT_EQ(samples.at(0).tokens, samples.at(1).tokens);
        std::ranges::copy(samples[0].tokens, std::back_inserter(tokens));
        ASSERT_EQ(tokens.size(), 37);
        ScoreRequest requests[] = {{tokens, 30}, {tokens, 30}};
        requests[1].tokens.back() ^= 1;
        const std::vector<Score> scores = model.score(requests, nullptr);
        EXPECT_TRUE(scores[0].greedy);
        EXPECT_FALSE(scores[1].greedy);

        const std::vector<float> logits =
            triax::testing::next_logits(model, std::span(tokens).first(36));
        EXPECT_NEAR(logits.at(tokens.back()) - logits.at(tokens.back() ^ 1),
                    scores[0].log_probability - scores[1].log_probability, 1e-4);
      });
    }
  }
}

std::vector<Ids> tokens_of(const std::vector<Continuation>& samples) {
  std::vector<Ids> tokens;
  tokens.reserve(samples.size());
  for (const Continuation& sample : samples) tokens.push_back(sample.tokens);
  return tokens;
}

// The samples outgrow the model's positions, and end at different times.
TEST(Decoding, ASampleDependsNeitherOnTheOthersNorOnTheLayout) {
  StoredModel stored = random_model("llama");
  stored.config.max_positions = 9;
  stored.special.stops = {256, 10, 11, 12, 13, 14, 15, 16};
  const Ids prompt = {3, 60, 7};
  GenerateOptions options{.max_tokens = 20, .sampling = {.top_p = 0.9}, .samples = 101};
  std::vector<Continuation> expected;
  with_model(stored, {}, [&](LoadedModel& model, Group&) {
    expected = model.generate(prompt, options, nullptr);
  });
  const std::vector<Ids> all = tokens_of(expected);
  EXPECT_GT(std::set(all.begin(), all.end()).size(), 90);
  for (const Continuation& sample : expected) {
    EXPECT_EQ(sample.ending == Continuation::Ending::max_tokens, sample.tokens.size() == 20);
    EXPECT_FALSE(find_invalid_utf8(sample.text));
  }
  for (const Layout layout : inference_layouts) {
    for (const int64_t count : {1, 7}) {
      options.samples = count;
      with_model(stored, {layout}, [&](LoadedModel& model, Group& world) {
        std::string shown;
        const auto show = [&](std::string_view text) { shown += text; };
        EXPECT_EQ(tokens_of(model.generate(prompt, options, show)),
                  std::vector(all.begin(), all.begin() + count));
        EXPECT_EQ(shown, world.rank() == 0 ? expected[0].text : "");
      });
    }
  }
}

TEST(Decoding, NeverSamplesARowWithoutAToken) {
  with_model(random_model("gpt2"), {.dtype = DType::bf16}, [](LoadedModel& model, Group&) {
    const GenerateOptions options{.max_tokens = 10, .sampling = {1e9}, .samples = 300};
    std::set<int32_t> seen;
    for (const Ids& tokens : tokens_of(model.generate(Ids{1}, options, nullptr))) {
      seen.insert(tokens.begin(), tokens.end());
    }
    EXPECT_GT(seen.size(), 250);
    EXPECT_LT(*seen.rbegin(), 256);
  });
}

// What the filter gives for each token, and at the end.
std::vector<std::string> filtered(const std::vector<std::string>& stops,
                                  const std::vector<std::string>& tokens) {
  StopFilter filter(stops);
  std::vector<std::string> parts;
  parts.reserve(tokens.size() + 1);
  for (const std::string& token : tokens) parts.push_back(filter.push(token));
  parts.push_back(filter.finish());
  return parts;
}

TEST(StopStrings, EndTheTextWhereverTheTokensCutThem) {
  EXPECT_THAT(filtered({"ab"}, {"a", "a", "b", "c"}), ElementsAre("", "a", "", "", ""));
  EXPECT_THAT(filtered({"ab"}, {"aabc"}), ElementsAre("a", ""));
  EXPECT_THAT(filtered({"cd", "bc"}, {"abcd"}), ElementsAre("a", ""));
  EXPECT_THAT(filtered({"abc"}, {"xa", "b"}), ElementsAre("x", "", "ab"));
  EXPECT_THAT(filtered({"é"}, {"e\xc3", "\xa8\xc3", "\xa9"}), ElementsAre("e", "è", "", ""));
  EXPECT_THAT(filtered({}, {"\xe2\x82", "\xac\xe2"}), ElementsAre("", "€", "\uFFFD"));
}

TEST(Prompts, GetTheStartTokenOnceAndSpecialTokensOnlyWhenAsked) {
  StoredModel stored = random_model("gpt2");
  const int32_t a = stored.tokenizer.encode("a")[0];
  EXPECT_THAT(encode_prompt("", stored), ElementsAre(256));
  EXPECT_EQ(encode_prompt("a<|endoftext|>", stored).size(), 14);
  EXPECT_THAT(encode_prompt("a<|endoftext|><|endoftext|>a", stored, true),
              ElementsAre(a, 256, 256, a));
  stored.special.start = 256;
  EXPECT_THAT(encode_prompt("a", stored), ElementsAre(256, a));
  EXPECT_THAT(encode_prompt("<|endoftext|>a", stored, true), ElementsAre(256, a));
}

// The fraction of evenly spread random numbers that choose each token.
std::vector<double> frequencies_under(const Sampling& sampling) {
  const std::vector<float> logits = {std::log(0.1F), std::log(0.4F), -INFINITY, std::log(0.3F),
                                     std::log(0.2F)};
  constexpr int draws = 10'000;
  std::vector<double> frequencies(logits.size());
  for (int i = 0; i < draws; ++i)
    frequencies[sample_token(logits, sampling, 1.0 * i / draws)] += 1.0 / draws;
  return frequencies;
}

auto near_frequencies(const std::vector<double>& expected) {
  return ::testing::Pointwise(::testing::DoubleNear(3e-4), expected);
}

TEST(Sampling, FollowsTemperatureTopKAndTopP) {
  EXPECT_THAT(frequencies_under({}), near_frequencies({0.1, 0.4, 0, 0.3, 0.2}));
  EXPECT_THAT(frequencies_under({.temperature = 0}), near_frequencies({0, 1, 0, 0, 0}));
  EXPECT_THAT(frequencies_under({.temperature = 0.5}),
              near_frequencies({1 / 30., 16 / 30., 0, 0.3, 4 / 30.}));
  EXPECT_THAT(frequencies_under({.top_k = 2}), near_frequencies({0, 4 / 7., 0, 3 / 7., 0}));
  EXPECT_THAT(frequencies_under({.top_p = 0.75}), near_frequencies({0, 4 / 9., 0, 3 / 9., 2 / 9.}));
  EXPECT_THAT(frequencies_under({.top_k = 2, .top_p = 0.5}), near_frequencies({0, 1, 0, 0, 0}));
  EXPECT_EQ(frequencies_under({.temperature = 1e300})[2], 0);
  EXPECT_THAT(frequencies_under({.min_p = 0.6}), near_frequencies({0, 4 / 7., 0, 3 / 7., 0}));
}

TEST(Sampling, PenalizesEachEarlierTokenOnce) {
  std::vector<float> logits = {4, -1, 3};
  penalize_repetition(logits, std::vector{0, 1, 0}, 2);
  EXPECT_THAT(logits, ElementsAre(2, -2, 3));
}

TEST(Sampling, TopPOverALargeVocabularyEqualsSortingIt) {
  std::vector<float> logits(5000);
  for (size_t id = 0; id < logits.size(); ++id)
    logits[id] = std::round(40 * random_normal(3, id)) / 16;
  std::vector<int32_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int32_t id) { return logits[id]; });
  std::vector<double> sums;
  sums.reserve(order.size());
  for (const int32_t id : order)
    sums.push_back(std::exp(logits[id]) + (sums.empty() ? 0 : sums.back()));

  for (const double top_p : {0.01, 0.5, 0.9, 0.99}) {
    const double kept = *std::ranges::lower_bound(sums, top_p * sums.back());
    for (int draw = 0; draw < 50; ++draw) {
      const double uniform = random_uniform(4, draw);
      EXPECT_EQ(sample_token(logits, {.top_p = top_p}, uniform),
                order[std::ranges::lower_bound(sums, uniform * kept) - sums.begin()]);
    }
  }
}

TEST(Sampling, RefusesLogitsThatAreNotFinite) {
  EXPECT_THROW(sample_token(std::vector<float>{1, NAN}, {.temperature = 0}, 0), Error);
}

// A dry run's address space holds 7,168 unbounded arenas.
TEST(LoadedModel, TakesAnyNumberOfCalls) {
  StoredModel stored = random_model("gpt2");
  stored.config.layers = 1;
  with_model(stored, {}, [](LoadedModel& model, Group&) {
    const std::vector<float> first = triax::testing::next_logits(model, Ids{1});
    triax::testing::next_logits(model, Ids(100, 2));
    for (int call = 0; call < 7200; ++call)
      ASSERT_EQ(triax::testing::next_logits(model, Ids{1}), first);
  });
}

}  // namespace
}  // namespace triax::testing
