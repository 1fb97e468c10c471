// A model on disk, whether triax or Hugging Face's transformers wrote it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/region.h"
#include "checkpoint/disk_job.h"
#include "comm/group.h"
#include "model/model_config.h"
#include "text/tokenizer.h"

namespace triax {

struct SpecialTokens {
  std::optional<int32_t> start;  // what the tokenizer's own settings put before every text
  std::optional<int32_t> end_of_document;
  std::vector<int32_t> stops;  // those that end a sample, end_of_document among them
};

// Small files of a Hugging Face folder, by name: its settings and its chat template.
using Companions = std::map<std::string, std::string>;

// Cheap to copy and safe to share among threads.
struct StoredModel {
  // Collective: fills pieces of parameters, dense fp32 or bf16, using a few MiB of memory.
  using Load = std::function<void(Group& world, std::span<const Piece> pieces, Stream& stream,
                                  double stall_seconds)>;
  // The same, for one thread that is not a rank.
  using LoadAlone = std::function<void(std::span<const Piece> pieces, Stream& stream,
                                       const Heartbeat& heartbeat)>;

  Path folder;
  std::optional<int64_t> step;  // a checkpoint's
  ModelConfig config;
  Tokenizer tokenizer;
  SpecialTokens special;
  Load load;
  LoadAlone load_alone;
  // Empty unless the model came from Hugging Face. Given to `model_files`, they keep its special
  // tokens through training, and go into an export.
  Companions companions;
};

bool is_hugging_face_folder(const Path& path);
// Throws what `open_model` would for all of such a folder but its weights, which may be absent.
void check_hugging_face_settings(const Path& folder);

// Takes a run folder, a checkpoint or a Hugging Face folder, and reads no weights. Throws
// InputError for damage, a missing tensor or a setting that triax cannot honour.
StoredModel open_model(const Path& path);

}  // namespace triax
