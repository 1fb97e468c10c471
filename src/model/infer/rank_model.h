// Loads a stored model onto the ranks that a launcher has started.
#pragma once

#include "model/engine/precision.h"
#include "model/infer/loaded_model.h"
#include "runtime/comm/rank_resources.h"

namespace triax::model {

enum class Precision {
  fp32,
  bf16,
  fastest,    // bf16 if every rank's device prefers it
  by_device,  // fp32 on a CPU, bf16 on a GPU
};

// One rank's part of the model, with the mesh and the stream that it runs on.
class RankModel {
 public:
  // Collective. `layout` has as many ranks as the world, and divides the model.
  RankModel(const StoredModel& stored, const runtime::Layout& layout, Precision precision,
            const runtime::RankResources& rank)
      : mesh_(rank.world, layout),
        stream_(rank.device.open_stream(rank.cores)),
        model_({stored, dtype_for(precision, rank), mesh_, rank.device, *stream_, rank.dry_run}) {}

  LanguageModel& model() { return model_; }

 private:
  static DType dtype_for(Precision precision, const runtime::RankResources& rank) {
    if (precision == Precision::fastest) return agree_on_precision(rank.world, rank.device);
    if (precision == Precision::by_device && rank.device.own_memory()) return DType::bf16;
    return precision == Precision::bf16 ? DType::bf16 : DType::fp32;
  }

  runtime::Mesh mesh_;
  std::unique_ptr<runtime::Stream> stream_;
  LoadedModel model_;
};

}  // namespace triax::model
