// Finds a model by its path or by its name on the Hugging Face Hub (docs/models.md).
#pragma once

#include <functional>
#include <string>

#include "base/files.h"
#include "base/hub/http.h"

namespace triax::model {

// Each has the files of those before it.
enum class ModelFiles { tokenizer, chat_template, all };

// Sees a folder with all files but the weights, and throws if those are not worth downloading.
using BeforeWeights = std::function<void(const Path& folder)>;

// `name` as a path from `base`, if that or its first folder exists, or if `name` is not of the form
// [OWNER/]MODEL with an optional @REVISION. Otherwise the Hub model's folder in the cache, with the
// wanted files downloaded. Throws InputError if it is neither, and Error if a download fails and
// the cache has no earlier whole copy. Many processes may call it at once.
Path find_model(const std::string& name, const Path& base, ModelFiles wanted,
                const BeforeWeights& before_weights = {});
Path find_model(const HubSettings& settings, const std::string& name, const Path& base,
                ModelFiles wanted, const BeforeWeights& before_weights = {});

}  // namespace triax::model
