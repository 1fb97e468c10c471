#include "train/plan/stored_timings.h"

#include <fstream>

#include "base/environment.h"
#include "base/error.h"
#include "base/file_system.h"
#include "base/hash.h"
#include "base/machine.h"
#include "base/progress.h"

namespace triax::train {

Path timings_file(const std::string& setting) {
  std::error_code ignored;
  const auto built = std::filesystem::last_write_time("/proc/self/exe", ignored);
  RunningHash hash;
  hash.add(fmt::format("{} {} {} {} {}", processor_name(), usable_cores(),
                       environment_variable({"TRIAX_MAX_ISA"}), built.time_since_epoch().count(),
                       setting));
  const std::string cache = environment_variable(
      {"TRIAX_CACHE"}, environment_variable({"XDG_CACHE_HOME"}, "~/.cache") + "/triax");
  return expand_home(cache) / fmt::format("timings-{}.txt", hash.text());
}

Timings read_timings(const Path& file) {
  Timings timings;
  std::ifstream lines(file);
  std::string name;
  for (Timing timing; lines >> name >> timing.flops >> timing.bytes >> timing.seconds;) {
    if (timing.seconds > 0) timings[name] = timing;
  }
  return timings;
}

void store_timings(const Path& file, const Timings& timings) {
  std::string text;
  for (const auto& [name, timing] : timings) {
    text += fmt::format("{} {} {} {}\n", name, timing.flops, timing.bytes, timing.seconds);
  }
  try {
    make_folders(file.parent_path());
    write_file(file, text);
  } catch (const Error& error) {
    note(fmt::format("note: {}; the next plan will time this machine again", error.what()));
  }
}

}  // namespace triax::train
