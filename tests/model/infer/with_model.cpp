#include "model/infer/with_model.h"

#include "runtime/backends/cpu/cpu.h"
#include "runtime/backends/trace/trace.h"
#include "runtime/transports/threads/threads.h"
#include "runtime/transports/trace/trace.h"

namespace triax::testing {

using namespace model;
using namespace runtime;

void with_model(const StoredModel& stored, const ModelTrial& trial,
                const std::function<void(LoadedModel&, Group& world)>& work) {
  const std::unique_ptr<Device> device = make_cpu_device();
  run_thread_ranks(trial.layout.ranks(), *device, 120, [&](Group& world) {
    Mesh mesh(world, trial.layout);
    TraceDevice trace;
    const DryRun dry_run{trace, [](int rank, int size) { return make_trace_group(rank, size); }};
    const std::unique_ptr<Stream> stream = device->open_stream(1);
    LoadedModel model({stored, trial.dtype, mesh, *device, *stream, dry_run, trial.pack_tokens});
    work(model, world);
  });
}

}  // namespace triax::testing
