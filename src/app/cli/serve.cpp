// triax serve: answers OpenAI's API over HTTP.
#include <fmt/core.h>

#include <cstdio>
#include <memory>

#include "app/cli/model_launch.h"
#include "app/cli/output.h"
#include "app/cli/sampling_flags.h"
#include "app/serve/access.h"
#include "app/serve/server.h"
#include "base/environment.h"
#include "base/progress.h"
#include "runtime/comm/host.h"

namespace triax::app {
namespace {

struct ServeFlags {
  ModelFlags model{.is_one_copy = true};
  std::string host = "127.0.0.1";
  int64_t port = 8000;
  int64_t parallel = 8;
  int64_t queue = 64;
  std::optional<int64_t> context;
};

ServerSettings server_settings(const ServeFlags& flags) {
  if (flags.port < 0 || flags.port > UINT16_MAX) throw InputError("--port must be from 0 to 65535");
  if (flags.parallel < 1 || flags.parallel > 256)
    throw InputError("--parallel must be from 1 to 256");
  if (flags.queue < 0 || flags.queue > 1024) throw InputError("--queue must be from 0 to 1024");
  const std::string key = environment_variable({"TRIAX_API_KEY"});
  if (key.empty() && !is_loopback(flags.host)) {
    throw InputError(
        "--host {} may be reached from other machines, so it needs a key; set TRIAX_API_KEY",
        flags.host);
  }
  return {flags.host, static_cast<int>(flags.port), key, flags.parallel + flags.queue};
}

// A model without a usable template still serves completions.
ServedModel describe_served(const ServeFlags& flags, const model::StoredModel& stored) {
  ServedModel served{.name = flags.model.model,
                     .stored = stored,
                     .defaults = model::read_generation_defaults(stored),
                     .context = choose_context(flags.context, stored.config)};
  try {
    served.chat = model::own_chat_template(stored);
  } catch (const InputError& error) {
    served.why_no_chat = error.what();
  }
  return served;
}

void serve_on_rank(const ServerSettings& settings, const ServedModel& served,
                   model::Batcher& batcher, runtime::Group& world) {
  Dispatcher dispatcher(settings.most_requests);
  std::optional<ApiServer> server;
  runtime::on_first_rank(world, [&] {
    server.emplace(settings, served, dispatcher);
    catch_interruptions();
    note_unsupported(served.defaults);
    if (!served.chat) note("note: there is no chat route: " + served.why_no_chat);
    fmt::print("serving {} at {}\n", served.name, server->url());
    std::fflush(stdout);
    return "";
  });
  dispatcher.run(batcher, world, is_interrupted);
}

int run_serve(const ServeFlags& flags) {
  ServerSettings settings;
  std::optional<ServedModel> served;
  const auto read_inputs = [&] { settings = server_settings(flags); };
  const auto prepare = [&](const model::StoredModel& stored) {
    served.emplace(describe_served(flags, stored));
  };
  const auto run_rank = [&](model::LoadedModel& model, runtime::Group& world) {
    const auto batcher =
        model::start_batcher(model, served->stored.tokenizer, {flags.parallel, served->context});
    serve_on_rank(settings, *served, *batcher, world);
  };
  return run_model_command(flags.model, {read_inputs, prepare, run_rank});
}

}  // namespace

Command serve_command() {
  const auto flags = std::make_shared<ServeFlags>();
  Command command{
      .name = "serve",
      .summary = "Serve a model over HTTP, with OpenAI's API",
      .example = "triax serve HuggingFaceTB/SmolLM2-135M-Instruct --port 8000",
      .arguments = with_model_arguments(
          flags->model,
          {{"--host", &flags->host,
            "The address to listen on (default: 127.0.0.1); others need TRIAX_API_KEY"},
           {"--port", &flags->port, "0 for any that is free (default: 8000)"},
           {"--parallel", &flags->parallel, "How many answers are made at once (default: 8)"},
           {"--queue", &flags->queue, "How many more requests may wait (default: 64)"},
           context_argument(flags->context)}),
      .run = [flags] { return run_serve(*flags); }};
  std::erase_if(command.arguments,
                [](const Argument& a) { return a.name == "--seed"; });  // each request has its own
  return command;
}

}  // namespace triax::app
