// What the commands that run a model without a run file share: their flags, and starting the ranks.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "app/cli/command.h"
#include "model/checkpoint/stored_model.h"
#include "model/infer/loaded_model.h"

namespace triax::app {

struct ModelFlags {
  std::string model;
  int64_t seed = 1234;
  std::string device = "auto";
  std::optional<std::string> precision;
  int64_t tensor = 1;
  int64_t pipeline = 1;
  std::optional<int64_t> data;     // --data-parallel; else 1, or the launcher's ranks that are left
  std::optional<int64_t> threads;  // of a process
  bool is_one_copy = false;        // the command has no --data-parallel
};

// The positional MODEL, then a command's own `arguments`, then the flags above.
std::vector<Argument> with_model_arguments(ModelFlags& flags, std::vector<Argument> arguments);

struct ModelCommand {
  // These two run once in each process, and their errors reach the user once. The first, which is
  // optional, runs before any download; the second before any weights are read.
  std::function<void()> read_inputs;
  std::function<void(const model::StoredModel&)> prepare;
  // On every rank. Only rank 0 of `world` should print or write.
  std::function<void(model::LoadedModel&, runtime::Group& world)> run_rank;
};

// Gives the exit status, or throws.
int run_model_command(const ModelFlags& flags, const ModelCommand& command);

}  // namespace triax::app
