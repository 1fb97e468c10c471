// Opens a model on disk, whether triax or Hugging Face's transformers wrote it.
#pragma once

#include "model/checkpoint/stored_model.h"
#include "model/load/find_model.h"

namespace triax::model {

bool is_hugging_face_folder(const Path& path);
// Runs `open_model`'s checks on everything but the weights, which may be absent.
void check_hugging_face_settings(const Path& folder);

// As `find_model`, with the weights. A Hub model that triax cannot run is refused before they are
// downloaded.
inline Path find_whole_model(const std::string& name, const Path& base = {}) {
  return find_model(name, base, ModelFiles::all, check_hugging_face_settings);
}

// Takes a run folder, a checkpoint, a Hugging Face folder or a PEFT adapter, whose base it may
// download, and reads no weights. Throws InputError for damage, a missing tensor or a setting that
// triax cannot honour.
StoredModel open_model(const Path& path);

// Takes what `find_tokenizer` does, and needs no weights. If the tokenizer is a model's, the start
// and end tokens are those of `open_model`.
StoredTokenizer open_tokenizer(const Path& path);

}  // namespace triax::model
