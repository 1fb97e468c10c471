#include <fmt/core.h>

#include <array>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>

#include "base/display.h"
#include "base/format.h"
#include "train/plan/plan.h"

namespace triax::train {
namespace {

using Json = nlohmann::ordered_json;

constexpr double seconds_in_day = 86'400;

const std::string& schedule_name(const ParallelConfig& parallel) {
  return schedule_names[static_cast<int>(parallel.schedule)];
}

const std::string& recompute_name(const ParallelConfig& parallel) {
  return recompute_names[static_cast<int>(parallel.recompute)];
}

std::string schedule_in_words(const ParallelConfig& parallel) {
  return schedule_name(parallel) +
         (parallel.chunks > 1 ? fmt::format(" x {}", parallel.chunks) : "");
}

double mfu_of(const Plan& plan, const Cluster& cluster) {
  return plan.flops_per_device(false) / cluster.peak_flops(plan.config.dtype());
}

// The run file's keys, with their values.
Json layout_json(const RunConfig& config) {
  const ParallelConfig& parallel = config.parallel;
  return {{"tensor", parallel.layout.tensor},
          {"pipeline", parallel.layout.pipeline},
          {"data", parallel.layout.data},
          {"context", parallel.layout.context},
          {"expert", parallel.layout.expert},
          {"pipeline_schedule", schedule_name(parallel)},
          {"chunks", parallel.chunks},
          {"sequence_parallel", parallel.sequence_parallel},
          {"zero", parallel.zero},
          {"recompute", recompute_name(parallel)},
          {"overlap", parallel.overlap}};
}

std::string table_to_paste(const RunConfig& config) {
  std::string text =
      fmt::format("# In [train], set micro_batch = {}\n[parallel]\n", config.train.micro_batch);
  const Json layout = layout_json(config);
  for (const auto& [key, value] : layout.items()) text += key + " = " + value.dump() + "\n";
  return text;
}

std::string ranking_table(const std::vector<RankedLayout>& layouts) {
  std::vector<std::vector<std::string>> rows = {{"tensor", "pipeline", "data", "context", "expert",
                                                 "micro-batch", "schedule", "sequence", "zero",
                                                 "recompute", "memory", "step"}};
  for (const RankedLayout& ranked : layouts) {
    const ParallelConfig& parallel = ranked.config.parallel;
    rows.push_back({std::to_string(parallel.layout.tensor),
                    std::to_string(parallel.layout.pipeline), std::to_string(parallel.layout.data),
                    std::to_string(parallel.layout.context), std::to_string(parallel.layout.expert),
                    std::to_string(ranked.config.train.micro_batch), schedule_in_words(parallel),
                    parallel.sequence_parallel ? "yes" : "no", std::to_string(parallel.zero),
                    recompute_name(parallel), format_bytes(ranked.peak_bytes),
                    fmt::format("{:.3g} s", ranked.step_seconds)});
  }
  return format_table(rows, 0);
}

// A long pipeline shows only its ends and its fullest rank.
std::string memory_table(const Plan& plan) {
  std::vector<std::vector<std::string>> rows = {
      {"pipeline rank", "layers", "weights", "gradients", "optimizer", "activations", "total"}};
  const std::vector<int64_t> layers = layers_by_rank(plan.config);
  const auto fullest =
      std::ranges::max_element(plan.memory, {}, &MemoryNeed::reserved) - plan.memory.begin();
  for (int64_t rank = 0, count = std::ssize(layers); rank < count; ++rank) {
    if (count > 8 && rank > 1 && rank < count - 2 && rank != fullest) continue;
    const MemoryNeed& need = plan.memory[rank];
    rows.push_back({std::to_string(rank), std::to_string(layers[rank]), format_bytes(need.weights),
                    format_bytes(need.gradients), format_bytes(need.optimizer),
                    format_bytes(need.activations()), format_bytes(need.reserved)});
  }
  return format_table(rows, 0);
}

std::string describe_setting(const Plan& plan, const Cluster& cluster) {
  const RunConfig& config = plan.config;
  const ParallelConfig& parallel = config.parallel;
  return fmt::format(
      "model    {} in {}\n"
      "cluster  {}: {} device{} with {}{}{}\n"
      "layout   {}, micro-batch {}, {}, zero {}, recompute {}{}{}\n",
      model::describe_parameters(config.model), name_of(*config.precision), cluster.name,
      format_count(parallel.layout.ranks()), parallel.layout.ranks() == 1 ? "" : "s",
      format_bytes(cluster.memory), cluster.fused_attention ? "" : ", without fused attention",
      cluster.slowdown == 1
          ? ""
          : fmt::format(", {:g} times as slow under plan.stack", cluster.slowdown),
      parallel.layout.describe(), config.train.micro_batch, schedule_in_words(parallel),
      config.zero_stage(), recompute_name(parallel),
      parallel.sequence_parallel ? ", sequence parallel" : "", config.train.exact ? ", exact" : "");
}

using Interval = std::array<double, 2>;

Interval time_range(double time, const Cluster& cluster) {
  return {time * cluster.time_range[0], time * cluster.time_range[1]};
}

Interval rate_range(double rate, const Cluster& cluster) {
  return {rate / cluster.time_range[1], rate / cluster.time_range[0]};
}

std::string describe_range(const Interval& range,
                           const std::function<std::string(double)>& format) {
  return format(range[0]) + (range[0] == range[1] ? "" : " to " + format(range[1]));
}

std::string describe_time(const Plan& plan, const Cluster& cluster) {
  const auto digits = [](double value) { return fmt::format("{:.3g}", value); };
  const auto count = [](double value) { return format_count(std::llround(value)); };
  const auto percent = [](double share) { return fmt::format("{:.1f}%", 100 * share); };
  const auto duration = [](double seconds) {
    return seconds >= seconds_in_day ? fmt::format("{:.1f} days", seconds / seconds_in_day)
                                     : format_duration(seconds);
  };
  const StepTime& step = plan.step;
  const std::string text = fmt::format(
      "step     {} s predicted{}: compute {:.3g}, communication {:.3g}, bubble {:.3g}\n"
      "speed    {} tokens/s, {} TFLOP/s a device, MFU {}\n",
      describe_range(time_range(step.total(), cluster), digits),
      cluster.is_estimated() ? fmt::format("; at {:.3g} s", step.total()) : "", step.compute,
      step.communication, step.bubble,
      describe_range(rate_range(plan.tokens_per_second(), cluster), count),
      describe_range(rate_range(plan.flops_per_device(true) / 1e12, cluster), digits),
      describe_range(rate_range(mfu_of(plan, cluster), cluster), percent));
  if (!plan.end) return text + "run      of unknown length, since train.epochs needs the data\n";
  return text + fmt::format("run      {} steps, {} tokens, {}\n", format_count(plan.end->step),
                            format_count(plan.end->tokens),
                            describe_range(time_range(*plan.run_seconds, cluster), duration));
}

// What a reader must know to judge the figures.
std::vector<std::string> notes_on(const Plan& plan, const Cluster& cluster) {
  std::vector<std::string> notes;
  if (cluster.is_estimated()) {
    notes.push_back(fmt::format(
        "The efficiencies of {} are estimates, not measurements, so the times are ranges.",
        cluster.name));
  }
  if (plan.has_tiled_attention) {
    const char* cause = plan.config.document_mask ? "data.document_mask"
                        : plan.config.precision == DType::fp32
                            ? "fp32"
                            : "this head size and sequence length";
    notes.push_back(fmt::format("With {}, attention runs without tensor cores.", cause));
  }
  if (plan.config.model.block.mlp.experts.count > 0) {
    notes.emplace_back(
        "The times take the routers to be balanced. The memory holds for any routing.");
  }
  if (!plan.covers_ramp) {
    notes.emplace_back(
        "The memory leaves out some batch sizes of the ramp. A plan without --search has all.");
  }
  return notes;
}

Json range_json(const Plan& plan, const Cluster& cluster) {
  return {
      {"step_seconds", time_range(plan.step.total(), cluster)},
      {"tflops_per_device", rate_range(plan.flops_per_device(true) / 1e12, cluster)},
      {"mfu", rate_range(mfu_of(plan, cluster), cluster)},
      {"tokens_per_s", rate_range(plan.tokens_per_second(), cluster)},
      {"days", plan.end ? Json(time_range(*plan.run_seconds / seconds_in_day, cluster)) : Json()}};
}

Json memory_json(const Plan& plan) {
  Json ranks = Json::array();
  for (const int64_t layers : layers_by_rank(plan.config)) {
    const MemoryNeed& need = plan.memory[ranks.size()];
    ranks.push_back({{"layers", layers},
                     {"weights", need.weights},
                     {"gradients", need.gradients},
                     {"optimizer", need.optimizer},
                     {"activations", need.activations()},
                     {"total", need.reserved}});
  }
  return ranks;
}

}  // namespace

std::string PlanReport::text() const {
  std::string all = layouts.empty() ? "" : ranking_table(layouts) + "\n";
  all += describe_setting(plan, cluster) + describe_time(plan, cluster);
  for (const std::string& line : notes_on(plan, cluster)) all += "note     " + line + "\n";
  all += "\n" + memory_table(plan);
  if (!plan.fits) {
    all += fmt::format("\nIt DOES NOT FIT. Try --search, or {}.\n",
                       format_list(memory_remedies(plan.config, plan.fullest()), "or"));
  }
  return layouts.empty() ? all : all + "\n" + table_to_paste(plan.config);
}

std::string PlanReport::json(bool with_passes) const {
  const RunConfig& config = plan.config;
  Json all = {{"parameters", config.model.parameters()},
              {"active_parameters", config.model.active_parameters()},
              {"peak_bytes", plan.fullest().reserved},
              {"step_seconds", plan.step.total()},
              {"tflops_per_device", plan.flops_per_device(true) / 1e12},
              {"mfu", mfu_of(plan, cluster)},
              {"compute_seconds", plan.step.compute},
              {"communication_seconds", plan.step.communication},
              {"bubble_seconds", plan.step.bubble},
              {"tokens_per_s", plan.tokens_per_second()},
              {"steps", plan.end ? Json(plan.end->step) : Json()},
              {"tokens", plan.end ? Json(plan.end->tokens) : Json()},
              {"days", plan.end ? Json(*plan.run_seconds / seconds_in_day) : Json()},
              {"cluster", cluster.name},
              {"devices", config.parallel.layout.ranks()},
              {"device_bytes", cluster.memory},
              {"fits", plan.fits},
              {"precision", name_of(*config.precision)},
              {"micro_batch", config.train.micro_batch},
              {"parallel", layout_json(config)},
              {"memory", memory_json(plan)},
              {"estimated", cluster.is_estimated()},
              {"range", cluster.is_estimated() ? range_json(plan, cluster) : Json()},
              {"tiled_attention", plan.has_tiled_attention},
              {"notes", notes_on(plan, cluster)}};
  for (const RankedLayout& ranked : layouts) {
    all["layouts"].push_back({{"parallel", layout_json(ranked.config)},
                              {"micro_batch", ranked.config.train.micro_batch},
                              {"peak_bytes", ranked.peak_bytes},
                              {"step_seconds", ranked.step_seconds}});
  }
  for (size_t rank = 0; with_passes && rank < plan.step.passes.size(); ++rank) {
    all["passes"].push_back(Json::parse(model::spans_json(plan.step.passes[rank])));
  }
  return all.dump(with_passes ? -1 : 2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace triax::train
