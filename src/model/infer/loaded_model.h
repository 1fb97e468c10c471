// A rank's part of a stored model, in memory and ready to score and generate.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "model/checkpoint/stored_model.h"
#include "model/engine/engine.h"
#include "model/infer/scorer.h"
#include "model/infer/weights.h"
#include "runtime/comm/rank_resources.h"
#include "runtime/device/arena.h"

namespace triax::model {

// All calls are collective. The weights are reserved once, and each call's working memory before it
// starts, from a dry run; either is an InputError if some node has too little free.
class LoadedModel final : public LanguageModel {
 public:
  struct Setup {
    const StoredModel& stored;
    DType precision;
    runtime::Mesh& mesh;
    runtime::Device& device;
    runtime::Stream& stream;
    runtime::DryRun dry_run;
    int64_t pack_tokens = default_pack_tokens;
  };

  explicit LoadedModel(const Setup& setup);
  ~LoadedModel() override;

  DType precision() const override { return setup_.precision; }
  std::vector<Score> score(std::span<const ScoreRequest> requests,
                           const ShowProgress& show) override;
  std::vector<Continuation> generate(std::span<const int32_t> prompt,
                                     const GenerateOptions& options, const ShowText& show) override;
  std::vector<Continuation> generate_each(std::span<const std::vector<int32_t>> prompts,
                                          GenerateOptions options,
                                          const ShowProgress& show) override;

  // Measures `work` in a dry run, and returns a pass with enough memory for it.
  ForwardPass prepare(const std::function<void(const ForwardPass&)>& work,
                      std::string_view remedy = "shorter texts");

 private:
  class Runner;
  struct DryRunModel;

  void load_weights();

  Setup setup_;
  std::optional<runtime::Arena> weight_memory_;
  std::optional<InferenceWeights> weights_;
  std::unique_ptr<DryRunModel> dry_model_;  // kept, since a dry run's addresses are never reused
  std::unique_ptr<Runner> runner_;
  int64_t working_bytes_ = 0;  // the runner's
};

}  // namespace triax::model
