#include "model/infer/with_model.h"

#include "model/infer/decoder.h"
#include "runtime/backends/cpu/cpu.h"
#include "runtime/backends/trace/trace.h"
#include "runtime/comm/host.h"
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
    const DryRun dry_run{trace, make_trace_group};
    const std::unique_ptr<Stream> stream = device->open_stream(1);
    LoadedModel model({stored, trial.dtype, mesh, *device, *stream, dry_run, trial.pack_tokens});
    work(model, world);
  });
}

std::vector<float> next_logits(model::LoadedModel& loaded, std::span<const int32_t> tokens) {
  const auto decode = [&](const model::ForwardPass& pass) {
    model::Decoder decoder(pass, 1, std::ssize(tokens));
    decoder.start(tokens);
    return decoder;
  };
  const model::ForwardPass pass = loaded.prepare(decode);
  const std::vector<float> own = decode(pass).logits();
  const std::vector<double> all =
      runtime::concatenate_over(pass.mesh.group(runtime::Axis::pipeline), {own.begin(), own.end()});
  return {all.begin(), all.end()};
}

}  // namespace triax::testing
