// Where one rank's time goes: wrappers that time each operation and each wait for other ranks.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "base/progress.h"
#include "model/engine/engine.h"
#include "model/schedule/simulator.h"
#include "runtime/comm/group.h"
#include "runtime/device/cost.h"

namespace triax::train {

struct ProfileReport {
  std::string table;  // time, rate and share of each operation, as a mean over ranks
  std::string trace;  // Chrome's trace format, which Perfetto opens; a track per rank
};

class Profile {
 public:
  // Both must outlive what they return, as must the profile. Groups split off are timed too.
  std::unique_ptr<runtime::Stream> wrap(std::unique_ptr<runtime::Stream> stream);
  std::unique_ptr<runtime::Group> wrap(runtime::Group& world);

  // Only what happens within steps counts. The second step replaces the first, which warms up.
  void begin_step();
  void end_step();

  // Times `work`. What it runs in turn counts as part of it.
  void time(const runtime::Cost& cost, const std::function<void()>& work);

  // Collective; only rank 0's result is filled in.
  ProfileReport report(runtime::Group& world) const;

 private:
  struct Total {
    int64_t calls = 0;
    double seconds = 0;
    double flops = 0;
    double bytes = 0;

    void add(const Total& other) {
      *this = {calls + other.calls, seconds + other.seconds, flops + other.flops,
               bytes + other.bytes};
    }
  };
  struct Span {
    const std::string* name;  // a key of totals_
    double start;
    double seconds;
  };
  using Totals = std::map<std::string, Total, std::less<>>;

  nlohmann::ordered_json trace_events(int rank) const;
  static std::string format_table(const Totals& totals, double step_seconds, double rank_steps);

  Stopwatch clock_;
  bool recording_ = false;
  bool warm_ = false;
  int64_t steps_ = 0;
  double step_start_ = 0;
  double step_seconds_ = 0;
  Totals totals_;
  std::vector<Span> spans_;
  size_t span_limit_ = 0;
};

// Times the passes of one step on every pipeline rank, for the report's picture of the pipeline.
// It waits for the stream around every pass, so it is meant for few steps.
class PassRecorder {
 public:
  // Collective, so that the ranks' clocks start together.
  PassRecorder(model::Engine& engine, runtime::Mesh& mesh, runtime::Stream& stream);
  PassRecorder(const PassRecorder&) = delete;
  PassRecorder& operator=(const PassRecorder&) = delete;
  ~PassRecorder() { engine_.observe(nullptr); }

  // Collective. A JSON list with the spans of each rank of this rank's pipeline.
  std::string gather() const;

 private:
  model::Engine& engine_;
  runtime::Mesh& mesh_;
  Stopwatch clock_;
  std::vector<model::PassSpan> spans_;
};

}  // namespace triax::train
