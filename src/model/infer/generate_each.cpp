// Continues many prompts at once. Each data rank takes a share, in an order that keeps prompts with
// a common start together.
#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "model/infer/batcher.h"
#include "runtime/comm/host.h"

namespace triax::model {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Continuation, text, tokens, ending)

namespace {

constexpr int64_t most_batched_prompts = 64;
constexpr int64_t most_batched_tokens = 32'768;

// Adds each update to the sample that its request names, and keeps the data ranks in step.
void drain(Batcher& batcher, runtime::Group& data_ranks, int64_t total, const ShowProgress& show,
           std::map<int64_t, Continuation>& samples) {
  for (double own = 0, done = 0; done < static_cast<double>(total);) {
    for (const BatchUpdate& update : batcher.step()) {
      Continuation& sample = samples[update.request];
      sample.text += update.text;
      if (update.ending != Continuation::Ending::end_of_document)
        sample.tokens.push_back(update.token->chosen.id);
      if (!update.ending) continue;
      sample.ending = *update.ending;
      ++own;
    }
    const double before = std::exchange(done, runtime::sum_over(data_ranks, {own})[0]);
    if (show && done > before) show(done / static_cast<double>(total));
  }
}

}  // namespace

std::vector<Continuation> LoadedModel::generate_each(std::span<const std::vector<int32_t>> prompts,
                                                     GenerateOptions options,
                                                     const ShowProgress& show) {
  const ModelConfig& model = setup_.stored.config;
  std::vector<Continuation> all(prompts.size() * options.samples);
  const auto options_for = [&](int64_t prompt) {
    GenerateOptions own = options;
    own.seed += prompt;
    return own;
  };
  std::vector<int64_t> batched;  // indexes in `all`
  BatcherSize size;
  for (int64_t i = 0; i < std::ssize(prompts); ++i) {
    // A sample that outgrows the cache, or the short form of longrope, is computed anew on the way.
    const int64_t tokens = std::ssize(prompts[i]) + options.max_tokens - 1;
    if (tokens > model.max_positions || model.is_long(tokens)) {
      std::ranges::move(generate(prompts[i], options_for(i), {}),
                        all.begin() + i * options.samples);
      continue;
    }
    size.context = std::max(size.context, tokens);
    for (int64_t sample = 0; sample < options.samples; ++sample)
      batched.push_back(i * options.samples + sample);
  }
  if (batched.empty()) return all;
  std::ranges::stable_sort(
      batched, {}, [&](int64_t index) -> const auto& { return prompts[index / options.samples]; });

  runtime::Group& data_ranks = setup_.mesh.group(runtime::Axis::data);
  size.sequences = std::clamp<int64_t>(
      most_batched_tokens / size.context, 1,
      std::min(most_batched_prompts, ceil_div(std::ssize(batched), data_ranks.size())));
  const auto batcher = start_batcher(*this, setup_.stored.tokenizer, size, "shorter prompts");
  const Range own = even_part(std::ssize(batched), data_ranks.size(), data_ranks.rank());
  for (const int64_t index : std::span(batched).subspan(own.begin, own.size())) {
    batcher->add({.id = index,
                  .prompt = prompts[index / options.samples],
                  .options = options_for(index / options.samples),
                  .sample = index % options.samples,
                  .stop_tokens = setup_.stored.special.stops,
                  .reuses_cache = true});
  }
  std::map<int64_t, Continuation> samples;
  drain(*batcher, data_ranks, std::ssize(batched), show, samples);
  for (const std::string& share : data_ranks.gather_bytes(nlohmann::json(samples).dump())) {
    for (const nlohmann::json& entry : nlohmann::json::parse(share))
      entry[1].get_to(all[entry[0].get<size_t>()]);
  }
  return all;
}

}  // namespace triax::model
