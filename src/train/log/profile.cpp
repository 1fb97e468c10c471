#include "train/log/profile.h"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

namespace triax::train {
namespace {

// Over all ranks, to keep the trace small enough to gather and open. The table counts everything.
constexpr size_t most_spans = 200'000;

class TimedStream final : public runtime::Stream {
 public:
  TimedStream(std::unique_ptr<runtime::Stream> inner, Profile& profile)
      : inner_(std::move(inner)), profile_(profile) {}

  void run(const runtime::Operation& operation) override {
    profile_.time(runtime::cost_of(operation), [&] {
      inner_->run(operation);
      inner_->synchronize();
    });
  }
  void upload(const void* host, const Tensor& out) override { inner_->upload(host, out); }
  void download(const Tensor& in, void* host) override { inner_->download(in, host); }
  void download_later(const Tensor& in, const std::shared_ptr<void>& host) override {
    inner_->download_later(in, host);
  }
  void synchronize() override { inner_->synchronize(); }
  void* native_handle() override { return inner_->native_handle(); }
  void expect_transfers() override { inner_->expect_transfers(); }
  std::vector<std::string> take_notes() override { return inner_->take_notes(); }

 private:
  std::unique_ptr<runtime::Stream> inner_;
  Profile& profile_;
};

class TimedGroup final : public runtime::Group {
 public:
  TimedGroup(std::shared_ptr<runtime::Group> inner, const std::string& name, Profile& profile)
      : inner_(std::move(inner)), label_("wait: " + name + " ranks"), profile_(profile) {}

  int rank() const override { return inner_->rank(); }
  int size() const override { return inner_->size(); }
  std::string node() const override { return inner_->node(); }

  void run(const runtime::Collective& collective, runtime::Stream& stream) override {
    timed([&] { inner_->run(collective, stream); });
  }
  runtime::Event start(runtime::Collective collective, runtime::Stream& stream) override {
    return timed_event([&] { return inner_->start(std::move(collective), stream); });
  }
  runtime::Event exchange(std::vector<runtime::Message> messages,
                          runtime::Stream& stream) override {
    return timed_event([&] { return inner_->exchange(std::move(messages), stream); });
  }
  std::vector<std::string> gather_bytes(std::string_view bytes) override {
    std::vector<std::string> all;
    timed([&] { all = inner_->gather_bytes(bytes); });
    return all;
  }
  std::unique_ptr<runtime::Group> split(int color, int key, std::string name) override {
    return std::make_unique<TimedGroup>(inner_->split(color, key, name), name, profile_);
  }

 private:
  void timed(const std::function<void()>& work) {
    if (size() == 1) return work();
    profile_.time({.name = label_}, work);
  }

  runtime::Event timed_event(const std::function<runtime::Event()>& begin) {
    const auto event = std::make_shared<runtime::Event>();
    timed([&] { *event = begin(); });
    return runtime::Event([this, event] { timed([&] { event->wait(); }); });
  }

  std::shared_ptr<runtime::Group> inner_;
  std::string label_;
  Profile& profile_;
};

}  // namespace

std::unique_ptr<runtime::Stream> Profile::wrap(std::unique_ptr<runtime::Stream> stream) {
  return std::make_unique<TimedStream>(std::move(stream), *this);
}

std::unique_ptr<runtime::Group> Profile::wrap(runtime::Group& world) {
  world.gather_bytes({});  // so that all ranks' clocks start together
  clock_ = {};
  span_limit_ = most_spans / world.size();
  return std::make_unique<TimedGroup>(
      std::shared_ptr<runtime::Group>(&world, [](runtime::Group*) {}), "all", *this);
}

void Profile::begin_step() {
  if (steps_ == 1 && !std::exchange(warm_, true)) {
    spans_.clear();
    totals_.clear();
    steps_ = 0;
    step_seconds_ = 0;
  }
  recording_ = true;
  step_start_ = clock_.seconds();
}

void Profile::end_step() {
  recording_ = false;
  step_seconds_ += clock_.seconds() - step_start_;
  ++steps_;
}

void Profile::time(const runtime::Cost& cost, const std::function<void()>& work) {
  if (!std::exchange(recording_, false)) return work();
  const double start = clock_.seconds();
  work();
  const double seconds = clock_.seconds() - start;
  recording_ = true;

  auto& [name, total] = *totals_.try_emplace(std::string(cost.name)).first;
  total.add({1, seconds, cost.flops, cost.bytes});
  if (spans_.size() < span_limit_) spans_.push_back({&name, start, seconds});
}

std::string Profile::format_table(const Totals& totals, double step_seconds, double rank_steps) {
  std::vector<std::pair<std::string, Total>> rows(totals.begin(), totals.end());
  std::ranges::sort(rows, std::greater(), [](const auto& row) { return row.second.seconds; });
  Total step{.seconds = step_seconds};
  Total between = step;
  for (const auto& [name, total] : rows) {
    step.flops += total.flops;
    between.seconds -= total.seconds;
  }
  rows.emplace_back("between operations", between);
  rows.emplace_back("whole step", step);

  std::string table = fmt::format("{:<28}{:>8}{:>11}{:>8}{:>9}{:>8}\n", "per rank and step",
                                  "calls", "ms", "share", "GFLOP/s", "GB/s");
  for (const auto& row : rows) {
    const Total& total = row.second;
    const auto rate = [&](double amount) {
      return amount > 0 ? fmt::format("{:.1f}", amount / total.seconds / 1e9) : "";
    };
    const double calls = static_cast<double>(total.calls) / rank_steps;
    table += fmt::format("{:<28}{:>8}{:>11.2f}{:>7.1f}%{:>9}{:>8}\n", row.first,
                         calls > 0 ? fmt::format("{:g}", calls) : "",
                         1e3 * total.seconds / rank_steps, 100 * total.seconds / step_seconds,
                         rate(total.flops), total.flops > 0 ? "" : rate(total.bytes));
  }
  return table;
}

// A rank's track in Chrome's trace format. Times are in microseconds.
nlohmann::ordered_json Profile::trace_events(int rank) const {
  auto events = nlohmann::ordered_json::array();
  const std::string name = fmt::format("rank {}", rank);
  events.push_back({{"ph", "M"},
                    {"pid", 0},
                    {"tid", rank},
                    {"name", "thread_name"},
                    {"args", {{"name", name}}}});
  const auto microseconds = [](double seconds) { return std::round(1e9 * seconds) / 1e3; };
  for (const Span& span : spans_) {
    events.push_back({{"ph", "X"},
                      {"pid", 0},
                      {"tid", rank},
                      {"name", *span.name},
                      {"ts", microseconds(span.start)},
                      {"dur", microseconds(span.seconds)}});
  }
  return events;
}

ProfileReport Profile::report(runtime::Group& world) const {
  using Json = nlohmann::ordered_json;
  Json own = {{"seconds", step_seconds_}, {"events", trace_events(world.rank())}};
  for (const auto& [name, total] : totals_) {
    own["totals"][name] = {total.calls, total.seconds, total.flops, total.bytes};
  }
  const std::vector<std::string> all = world.gather_bytes(own.dump());
  if (world.rank() != 0) return {};

  Totals sums;
  double step_seconds = 0;
  Json trace;
  for (const std::string& text : all) {
    Json other = Json::parse(text);
    step_seconds += other["seconds"].get<double>();
    for (const auto& [name, values] : other["totals"].items()) {
      sums[name].add({values[0], values[1], values[2], values[3]});
    }
    for (Json& event : other["events"]) trace["traceEvents"].push_back(std::move(event));
  }
  return {format_table(sums, step_seconds, static_cast<double>(steps_ * world.size())),
          trace.dump() + "\n"};
}

PassRecorder::PassRecorder(model::Engine& engine, runtime::Mesh& mesh, runtime::Stream& stream)
    : engine_(engine), mesh_(mesh) {
  mesh.group(runtime::Axis::pipeline).gather_bytes({});
  clock_ = {};
  engine.observe([this, &stream](const model::Action& pass, bool has_ended) {
    stream.synchronize();
    if (!has_ended) spans_.push_back({pass.kind, pass.stage, pass.micro_batch, clock_.seconds()});
    spans_.back().end = clock_.seconds();
  });
}

std::string PassRecorder::gather() const {
  return fmt::format(
      "[{}]",
      fmt::join(mesh_.group(runtime::Axis::pipeline).gather_bytes(model::spans_json(spans_)),
                ",\n"));
}

}  // namespace triax::train
