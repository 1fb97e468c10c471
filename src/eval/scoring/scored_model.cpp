#include "eval/scoring/scored_model.h"

#include <utility>

#include "base/descriptors.h"
#include "base/hash.h"
#include "model/checkpoint/manifest.h"

namespace triax::eval {
namespace {

std::string hash_files(const std::vector<Path>& files) {
  RunningHash hash;
  std::string block(size_t{1} << 20, '\0');
  for (const Path& path : files) {
    for (ReadableFile file(path); !file.at_end;) hash.add(file.read(block));
  }
  return hash.text();
}

}  // namespace

ScoredModel describe_model(std::string name, const model::StoredModel& stored) {
  // A manifest has the checksums of all its checkpoint's files.
  return {
      .name = std::move(name),
      .step = stored.step,
      .folder = stored.folder,
      .weights_hash = stored.step ? hash_files({stored.folder / model::manifest_file_name}) : "",
      .tokenizer_hash = stored.tokenizer.hash(),
      .context_length = stored.config.max_positions};
}

ScoredModel complete_description(ScoredModel described, const model::LanguageModel& model) {
  if (!described.step)
    described.weights_hash = hash_files(expand_glob(described.folder / "*.safetensors"));
  described.precision = name_of(model.precision());
  return described;
}

}  // namespace triax::eval
