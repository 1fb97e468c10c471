#include "train/config/step_flops.h"

#include "model/hf/lora.h"

namespace triax::train {

double step_flops(const RunConfig& config, bool counts_recomputation) {
  const model::ModelConfig& model = config.model;
  const auto hidden = static_cast<double>(model.hidden);
  const auto length = static_cast<double>(config.train.sequence_length);
  // Multiplications for one token, going forward. A frozen matrix needs no gradient of its own.
  const double matrix_passes = model.lora ? 2 : 3;
  const double matrices = model.layers * model.block_matrix_elements();
  const double others =
      2 * model.layers * model.query_width() * model.attention_span(config.train.sequence_length) +
      (model.lora ? model::adapter_parameters(*model.lora, model) : 0);
  const int again =
      counts_recomputation && config.parallel.recompute == model::Recompute::full ? 1 : 0;
  return 2 * config.train.global_batch * length *
         ((matrix_passes + again) * matrices + (3 + again) * others +
          matrix_passes * hidden * model.vocab);
}

}  // namespace triax::train
