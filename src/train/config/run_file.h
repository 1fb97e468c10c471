// Reads a run file, and opens what it names.
#pragma once

#include <memory>
#include <optional>

#include "base/config.h"
#include "corpus/tokens/dataset.h"
#include "model/checkpoint/stored_model.h"
#include "model/tokenizer/tokenizer.h"
#include "train/config/evaluation_hook.h"
#include "train/config/model_name.h"
#include "train/config/resume_settings.h"

namespace triax::train {

// Immutable, so ranks that are threads share one.
struct Job {
  RunConfig config;
  model::Tokenizer tokenizer;
  std::shared_ptr<const corpus::Dataset> dataset;
  std::optional<model::StoredModel> source;          // see open_source
  std::shared_ptr<const EvaluationHook> evaluation;  // the caller adds it, if `config` has one

  std::optional<DType> stored_precision;  // if it resumes

  // The start and end tokens that the run's checkpoints will have.
  model::SpecialTokens special_tokens() const;
  // Likewise, with the chat template that its conversations were rendered with.
  model::Companions companions() const;
};

struct JobOptions {
  FindModel find_model;
  std::optional<int> processes;  // that a launcher started, if one did
  std::optional<Path> resume_from;
  std::optional<StoredSettings> stored;  // in the place of those of the run's checkpoint
};

// What a plan needs, for which no data, output or learning rate need be given or exist.
RunConfig read_outline(const Config& file, const FindModel& find_model);

// Throws InputError.
Job open_job(const Config& file, const JobOptions& options);

}  // namespace triax::train
