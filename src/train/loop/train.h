// Trains a model: one call on each rank.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "base/progress.h"
#include "train/config/run_file.h"
#include "train/loop/reservation.h"

namespace triax::train {

// What the caller chose for this rank to run on.
struct Runtime {
  runtime::Device& device;
  runtime::DryRun dry_run;
  int threads = 1;
  const Stopwatch& job_clock;
  const std::atomic<int>& signal;  // 0, or the one that asks the job to stop
};

struct TrainOptions {
  bool allow_changes = false;
  std::optional<Path> resume_from;  // absolute
  bool profile = false;
};

struct TrainOutcome {
  bool interrupted = false;  // saved and stopped by a signal, the time limit or a STOP file
  std::string summary;       // for standard output; only rank 0 has one
};

// Collective. Settles precision = "auto": on CPUs, a run that began in fp32 goes on in it. Throws
// InputError if a device lacks the arithmetic that the job asks for.
DType precision_on(const runtime::Device& device, const Job& job, runtime::Group& world);

// Whatever is wrong with the job's input is an InputError before the run folder changes.
TrainOutcome train(const Job& job, const TrainOptions& options, runtime::Group& world,
                   const Runtime& runtime);

}  // namespace triax::train
