// triax export: writes a model as a Hugging Face folder, a PEFT adapter or a GGUF file.
#include "model/hf/export.h"

#include <fmt/core.h>

#include <map>
#include <memory>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "base/error.h"
#include "base/format.h"
#include "model/gguf/gguf.h"
#include "model/load/open_model.h"

namespace triax::app {
namespace {

struct ExportFlags {
  std::string model;
  std::string output;
  std::optional<std::string> format;
  std::optional<std::string> dtype;
};

const std::map<std::string, model::GgufType> gguf_types = {{"f16", model::GgufType::f16},
                                                           {"bf16", model::GgufType::bf16},
                                                           {"q8_0", model::GgufType::q8_0},
                                                           {"fp32", model::GgufType::f32}};

int64_t export_gguf(const model::StoredModel& model, const Path& output, const std::string& dtype) {
  Publication publication({output}, [&] {
    if (!exists(symlink_status(output))) return;
    throw InputError("{}: already exists; remove it, or choose another output", output.string());
  });
  AtomicFile& file = publication.open(output);
  model::write_gguf(model, gguf_types.at(dtype), file, stop_if_interrupted);
  const int64_t bytes = file.size();
  publication.commit();
  return bytes;
}

int run_export(const ExportFlags& flags) {
  if (flags.output.empty()) throw InputError("--output is empty; name a new folder or file");
  Path output = expand_home(flags.output);
  if (!output.has_filename()) output = output.parent_path();
  const std::string format = flags.format.value_or(output.extension() == ".gguf" ? "gguf" : "hf");
  if (format != "hf" && format != "peft" && format != "gguf")
    throw InputError("--format must be hf, peft or gguf");
  const bool is_gguf = format == "gguf";
  const std::string dtype = flags.dtype.value_or(is_gguf ? "f16" : "fp32");
  if (is_gguf ? !gguf_types.contains(dtype) : dtype != "fp32" && dtype != "bf16") {
    throw InputError("--dtype must be {}",
                     is_gguf ? "f16, bf16, q8_0 or fp32" : "fp32 or bf16, unless --format is gguf");
  }
  const model::StoredModel model = model::open_model(model::find_whole_model(flags.model));

  catch_interruptions();
  const model::ExportSettings settings{.dtype = dtype == "fp32" ? DType::fp32 : DType::bf16,
                                       .heartbeat = stop_if_interrupted};
  const int64_t bytes = is_gguf            ? export_gguf(model, output, dtype)
                        : format == "peft" ? model::export_adapter(model, output, settings)
                                           : model::export_model(model, output, settings);
  fmt::print("{}: {} of {} weights, from {}\n", output.string(), format_bytes(bytes), dtype,
             model.step ? model.folder.string() : flags.model);
  return 0;
}

}  // namespace

Command export_command() {
  const auto flags = std::make_shared<ExportFlags>();
  return {
      .name = "export",
      .summary = "Write a model for transformers, PEFT or llama.cpp",
      .example = "triax export runs/small --output small-hf --dtype bf16",
      .arguments =
          {{"model", &flags->model,
            "A run folder, a checkpoint, a Hugging Face folder or a Hub name", true},
           {"--output", &flags->output, "A new or empty folder, or a new .gguf file", true},
           {"--format", &flags->format, "hf (the default, with any adapters merged), peft or gguf"},
           {"--dtype", &flags->dtype,
            "fp32 (the default) or bf16; for GGUF, f16 (the default), bf16, q8_0 or fp32"}},
      .run = [flags] { return run_export(*flags); }};
}

}  // namespace triax::app
