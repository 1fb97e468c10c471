// Decoding against the training model, and sampling against its definition.
#include <cmath>
#include <numeric>

#include "backends/cpu/cpu.h"
#include "backends/trace/trace.h"
#include "checkpoint/writer.h"
#include "infer/decoder.h"
#include "infer/sampling.h"
#include "support/support.h"
#include "train/trial.h"
#include "transports/threads/threads.h"

namespace triax::testing {
namespace {

const std::vector<int32_t> decoded_tokens = {3, 60, 7, 7, 0, 41, 19, 22, 5, 58, 31, 2, 9};

double surprise_of(const std::vector<float>& logits, int32_t token) {
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit);
  return std::log(sum) - logits[token];
}

// Saves the model's initial weights, and gives its loss on the whole sequence at once.
double save_and_score(const RunConfig& config, Device& device, const Path& folder) {
  double loss = 0;
  run_thread_ranks(1, device, 60, [&](Group& world) {
    Mesh mesh(world, {});
    const std::unique_ptr<Stream> stream = device.open_stream(1);
    Worker worker(config, mesh, device, *stream, 1 << 22);
    worker.optimizer().initialise(1);
    loss = worker.score({1}, [](int64_t, Sample& sample) { sample = {decoded_tokens, {0}}; })[0];
    CheckpointWriter(world, {folder}).save({1, worker.optimizer().pieces_to_save()}, *stream);
  });
  return loss;
}

TEST(Decoder, TheCacheGivesTheLogitsOfTheWholeSequenceOnAnyLayout) {
  RunConfig config = Trial().config;
  config.model.init_std = 0.3;
  const std::unique_ptr<Device> device = make_cpu_device();
  const TemporaryFolder folder;
  const double expected = save_and_score(config, *device, folder.path());
  const Checkpoint checkpoint = Checkpoint::open(step_folder(folder.path(), 1));

  for (const Layout layout : {Layout{1, 1, 1}, {2, 1, 1}, {4, 3, 1}}) {
    run_thread_ranks(layout.ranks(), *device, 60, [&](Group& world) {
      Mesh mesh(world, layout);
      TraceDevice trace;
      const DecoderConfig shape{.model = config.model, .capacity = 15};
      const std::unique_ptr<Stream> stream = device->open_stream(1);
      Decoder decoder(shape, mesh, *device, *stream,
                      Decoder::measure(shape, mesh, dry_run_on(trace)));
      decoder.load(checkpoint);

      double loss = 0;
      std::vector<float> last;
      for (size_t i = 0; i + 1 < decoded_tokens.size(); ++i) {
        last = decoder.feed({&decoded_tokens[i], 1});
        loss += surprise_of(last, decoded_tokens[i + 1]);
      }
      EXPECT_NEAR(loss, expected, 1e-5 * expected);
      decoder.clear();
      EXPECT_LT(distance(decoder.feed({decoded_tokens.data(), 12}), last), 1e-5 * norm_of(last));
    });
  }
}

// The share of evenly spread random numbers that choose each token.
std::vector<double> shares_under(const Sampling& sampling) {
  const std::vector<float> logits = {std::log(0.1F), std::log(0.4F), -INFINITY, std::log(0.3F),
                                     std::log(0.2F)};
  constexpr int draws = 10'000;
  std::vector<double> shares(logits.size());
  for (int i = 0; i < draws; ++i)
    shares[sample_token(logits, sampling, 1.0 * i / draws)] += 1.0 / draws;
  return shares;
}

auto near_shares(const std::vector<double>& expected) {
  return ::testing::Pointwise(::testing::DoubleNear(3e-4), expected);
}

TEST(Sampling, FollowsTemperatureTopKAndTopP) {
  EXPECT_THAT(shares_under({}), near_shares({0.1, 0.4, 0, 0.3, 0.2}));
  EXPECT_THAT(shares_under({.temperature = 0}), near_shares({0, 1, 0, 0, 0}));
  EXPECT_THAT(shares_under({.temperature = 0.5}),
              near_shares({1 / 30., 16 / 30., 0, 0.3, 4 / 30.}));
  EXPECT_THAT(shares_under({.top_k = 2}), near_shares({0, 4 / 7., 0, 3 / 7., 0}));
  EXPECT_THAT(shares_under({.top_p = 0.75}), near_shares({0, 4 / 9., 0, 3 / 9., 2 / 9.}));
  EXPECT_THAT(shares_under({.top_k = 2, .top_p = 0.5}), near_shares({0, 1, 0, 0, 0}));
  EXPECT_EQ(shares_under({.temperature = 1e300})[2], 0);
}

TEST(Sampling, RefusesLogitsThatAreNotFinite) {
  EXPECT_THROW(sample_token(std::vector<float>{1, NAN}, {.temperature = 0}, 0), Error);
}

}  // namespace
}  // namespace triax::testing
