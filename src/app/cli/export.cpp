// triax export: writes a model as a Hugging Face folder.
#include <fmt/core.h>

#include <memory>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "base/error.h"
#include "base/format.h"
#include "model/hf/export.h"
#include "model/load/open_model.h"

namespace triax::app {
namespace {

struct ExportFlags {
  std::string model;
  std::string output;
  std::string dtype = "fp32";
};

int run_export(const ExportFlags& flags) {
  if (flags.dtype != "fp32" && flags.dtype != "bf16") {
    throw InputError("--dtype must be fp32 or bf16");
  }
  if (flags.output.empty()) throw InputError("--output is empty; name a new folder");
  Path output = expand_home(flags.output);
  if (!output.has_filename()) output = output.parent_path();
  const model::StoredModel model = model::open_model(model::find_whole_model(flags.model));

  catch_interruptions();
  const int64_t bytes =
      model::export_model(model, output,
                          {.dtype = flags.dtype == "fp32" ? DType::fp32 : DType::bf16,
                           .heartbeat = stop_if_interrupted});
  fmt::print("{}: {} of {} weights, from {}\n", output.string(), format_bytes(bytes), flags.dtype,
             model.step ? model.folder.string() : flags.model);
  return 0;
}

}  // namespace

Command export_command() {
  const auto flags = std::make_shared<ExportFlags>();
  return {.name = "export",
          .summary = "Write a model as a folder that Hugging Face's transformers loads",
          .example = "triax export runs/small --output small-hf --dtype bf16",
          .arguments = {{"model", &flags->model,
                         "A run folder, a checkpoint, a Hugging Face folder or a Hub name", true},
                        {"--output", &flags->output, "A new or empty folder", true},
                        {"--dtype", &flags->dtype, "fp32 (the default) or bf16"}},
          .run = [flags] { return run_export(*flags); }};
}

}  // namespace triax::app
