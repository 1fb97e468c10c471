#include "model/infer/scorer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "runtime/comm/host.h"

namespace triax::model {
namespace {

// What goes through the model: all but the last token.
std::span<const int32_t> inputs_of(const ScoreRequest& request) {
  return {request.tokens.data(), request.tokens.size() - 1};
}

int64_t common_start(std::span<const int32_t> a, std::span<const int32_t> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

// Whether a request with `shared` rows already in the pack, and `added` more, should start another.
bool is_full(const Pack& pack, int64_t shared, int64_t added, int64_t usual_rows) {
  // The next pack computes the shared rows again, and this keeps that to a few percent.
  constexpr int64_t rows_per_repeated_row = 32;
  const int64_t row_limit = std::min(4 * usual_rows, usual_rows + rows_per_repeated_row * shared);
  // Scored tokens take memory too, and many may share their rows.
  return (added > 0 && std::ssize(pack.ids) + added > row_limit) ||
         std::ssize(pack.targets) >= 4 * usual_rows;
}

// `path` has the rows of the request's shared prefix, and gets those of the rest.
void add_request(const ScoreRequest& request, int64_t index, size_t window,
                 std::vector<int32_t>& path, Pack& pack) {
  const std::span<const int32_t> inputs = inputs_of(request);
  for (size_t position = path.size(); position < inputs.size(); ++position) {
    path.push_back(static_cast<int32_t>(pack.ids.size()));
    pack.ids.push_back(inputs[position]);
    pack.positions.push_back(static_cast<int32_t>(position));
    pack.roots.push_back(path.front());
    pack.window_starts.push_back(
        path[window > 0 && position >= window ? position + 1 - window : 0]);
  }
  pack.last_descendants.resize(pack.ids.size());
  for (const int32_t row : path) pack.last_descendants[row] = path.back();
  for (size_t position = inputs.size() - request.scored; position < inputs.size(); ++position) {
    pack.scoring_rows.push_back(path[position]);
    pack.targets.push_back(request.tokens[position + 1]);
    pack.requests.push_back(index);
  }
}

// A tensor rank's values for one scored token: LossStatistics, and the likeliest of its ids.
enum Statistic { largest_logit, weight_sum, target_logit, likeliest_id, statistic_count };

// The device's copy of a pack, and buffers for its results.
class LoadedPack {
 public:
  LoadedPack(const Pack& pack, const ForwardPass& pass)
      : ids_(pass.upload(pack.ids)),
        positions_(pass.upload(pack.positions)),
        roots_(pass.upload(pack.roots)),
        last_descendants_(pass.upload(pack.last_descendants)),
        window_starts_(pass.upload(pack.window_starts)),
        scoring_rows_(pass.upload(pack.scoring_rows)),
        targets_(pass.upload(pack.targets)),
        statistics_(pass.context.arena.take(DType::fp32, targets_->cols, likeliest_id)),
        likeliest_(pass.context.arena.take(DType::int32, 1, targets_->cols)),
        is_long_(pack.is_long) {
    const ModelConfig& model = pass.context.model;
    ensure(std::ranges::max(pack.positions) < model.max_positions, "a request fits the model");
    ensure(std::max(std::ranges::max(pack.ids), std::ranges::max(pack.targets)) < model.vocab,
           "a request's ids are the model's");
  }

  MicroBatch batch(int index) const {
    return {.index = index,
            .sequences = 1,
            .length = ids_->cols,
            .ids = *ids_,
            .positions = *positions_,
            .targets = *targets_,
            .first_key = *roots_,
            .last_query = *last_descendants_,
            .first_key_in_window = *window_starts_,
            .is_long = is_long_,
            .kept_rows = *scoring_rows_,
            .statistics = *statistics_,
            .likeliest = *likeliest_};
  }

  void append_statistics(const ForwardPass& pass, std::vector<double>& statistics) const {
    std::vector<float> loss_rows(statistics_->size());
    std::vector<int32_t> likeliest(likeliest_->size());
    pass.context.stream.download(*statistics_, loss_rows.data());
    pass.context.stream.download(*likeliest_, likeliest.data());
    const int64_t first_id = pass.ids_of(pass.mesh.coordinate.tensor).begin;
    for (size_t token = 0; token < likeliest.size(); ++token) {
      const float* row = &loss_rows[token * likeliest_id];
      statistics.insert(statistics.end(), row, row + likeliest_id);
      statistics.push_back(static_cast<double>(first_id + likeliest[token]));
    }
  }

 private:
  runtime::Buffer ids_;
  runtime::Buffer positions_;
  runtime::Buffer roots_;
  runtime::Buffer last_descendants_;
  runtime::Buffer window_starts_;
  runtime::Buffer scoring_rows_;
  runtime::Buffer targets_;
  runtime::Buffer statistics_;
  runtime::Buffer likeliest_;
  bool is_long_;
};

// Runs this data rank's packs. The last stage gets the statistics of their scored tokens.
std::vector<double> run_own_packs(std::span<const Pack> packs, const ForwardPass& pass) {
  const int ranks = pass.mesh.layout.data;
  const Range own = even_part(std::ssize(packs), ranks, pass.mesh.coordinate.data);
  const Pack filler{{0}, {0}, {0}, {0}, {0}, {0}, {0}, {0}};  // keeps the data ranks in step
  const auto count = static_cast<int>(ceil_div(std::ssize(packs), ranks));
  std::vector<LoadedPack> loaded;
  std::vector<MicroBatch> batches;
  loaded.reserve(count);
  batches.reserve(count);
  for (int index = 0; index < count; ++index) {
    loaded.emplace_back(index < own.size() ? packs[own.begin + index] : filler, pass);
    batches.push_back(loaded.back().batch(index));
  }
  pass.run(batches);

  std::vector<double> statistics;
  if (!pass.engine.has_output_layer()) return statistics;
  for (int index = 0; index < own.size(); ++index)
    loaded[index].append_statistics(pass, statistics);
  return statistics;
}

// From the statistics of one tensor rank after another, each token's log-probability and likeliest
// id.
std::vector<double> join_shards(const std::vector<double>& statistics, int shards) {
  const size_t tokens = statistics.size() / statistic_count / shards;
  std::vector<double> results;
  results.reserve(2 * tokens);
  for (size_t token = 0; token < tokens; ++token) {
    const auto statistic = [&](int shard, Statistic which) {
      return statistics[(shard * tokens + token) * statistic_count + which];
    };
    int best = 0;
    for (int shard = 1; shard < shards; ++shard) {
      if (statistic(shard, largest_logit) > statistic(best, largest_logit)) best = shard;
    }
    const double largest = statistic(best, largest_logit);
    double sum = 0;
    double target = 0;
    for (int shard = 0; shard < shards; ++shard) {
      sum += statistic(shard, weight_sum) * std::exp(statistic(shard, largest_logit) - largest);
      target += statistic(shard, target_logit);
    }
    results.insert(results.end(),
                   {target - largest - std::log(sum), statistic(best, likeliest_id)});
  }
  return results;
}

void add_results(std::span<const Pack> packs, const std::vector<double>& results,
                 std::vector<Score>& scores) {
  auto result = results.begin();
  for (const Pack& pack : packs) {
    for (size_t token = 0; token < pack.targets.size(); ++token, result += 2) {
      Score& score = scores[pack.requests[token]];
      score.log_probability += result[0];
      score.greedy = score.greedy && result[1] == pack.targets[token];
    }
  }
}

}  // namespace

std::vector<Pack> pack_requests(std::span<const ScoreRequest> requests, int64_t usual_rows,
                                const ModelConfig& model) {
  for (const ScoreRequest& request : requests) {
    ensure(request.scored >= 0 && request.scored < std::ssize(request.tokens),
           "a token comes before those that are scored");
  }
  // In lexicographic order, a request shares its longest prefix with the one before it.
  std::vector<int64_t> order(requests.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](int64_t index) { return requests[index].scored == 0; });
  std::ranges::stable_sort(order, std::ranges::lexicographical_compare,
                           [&](int64_t index) { return inputs_of(requests[index]); });
  const auto is_long = [&](int64_t index) {
    return model.is_long(std::ssize(inputs_of(requests[index])));
  };
  std::ranges::stable_partition(order, is_long);

  std::vector<Pack> packs;
  std::span<const int32_t> previous;
  std::vector<int32_t> path;
  for (const int64_t index : order) {
    const std::span<const int32_t> inputs = inputs_of(requests[index]);
    int64_t shared = common_start(inputs, previous);
    if (packs.empty() || packs.back().is_long != is_long(index) ||
        is_full(packs.back(), shared, std::ssize(inputs) - shared, usual_rows)) {
      packs.push_back({.is_long = is_long(index)});
      shared = 0;
    }
    path.resize(shared);
    add_request(requests[index], index, model.block.attention.window, path, packs.back());
    previous = inputs;
  }
  return packs;
}

Scorer::Scorer(std::span<const ScoreRequest> requests, int64_t pack_tokens,
               const ModelConfig& model)
    : request_count_(std::ssize(requests)), packs_(pack_requests(requests, pack_tokens, model)) {}

std::vector<std::span<const Pack>> Scorer::rounds(const runtime::Layout& layout) const {
  // Several packs a stage fill the pipeline, and even out the data ranks' work.
  const int64_t stages = layout.pipeline * layout.data;
  const int64_t count = ceil_div(std::ssize(packs_), stages > 1 ? 4 * stages : 1);
  std::vector<std::span<const Pack>> all;
  all.reserve(count);
  for (int64_t round = 0; round < count; ++round) {
    const Range packs = even_part(std::ssize(packs_), count, round);
    all.push_back(std::span(packs_).subspan(packs.begin, packs.size()));
  }
  return all;
}

void Scorer::dry_run(const ForwardPass& pass) const {
  for (const std::span<const Pack> packs : rounds(pass.mesh.layout)) run_own_packs(packs, pass);
}

std::vector<Score> Scorer::run(const ForwardPass& pass, const ShowProgress& show) const {
  runtime::Mesh& mesh = pass.mesh;
  std::vector<Score> scores(request_count_);
  size_t done = 0;
  for (const std::span<const Pack> packs : rounds(mesh.layout)) {
    const std::vector<double> own = join_shards(
        runtime::concatenate_over(mesh.group(runtime::Axis::tensor), run_own_packs(packs, pass)),
        mesh.layout.tensor);
    add_results(
        packs,
        runtime::concatenate_over(mesh.group(runtime::Axis::pipeline),
                                  runtime::concatenate_over(mesh.group(runtime::Axis::data), own)),
        scores);
    done += packs.size();
    if (show) show(static_cast<double>(done) / static_cast<double>(packs_.size()));
  }
  runtime::together(mesh.world, [&] {
    if (std::ranges::any_of(scores, [](Score s) { return std::isnan(s.log_probability); })) {
      throw Error(diverged_message);
    }
  });
  return scores;
}

}  // namespace triax::model
