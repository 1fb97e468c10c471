// The layout of fastText's model files. The library trusts a file: on a damaged one it loops for
// ever, asks for terabytes or reads out of bounds. So a file is checked before it is loaded.
#pragma once

#include <cstdint>

#include "base/files.h"

namespace triax::corpus {

constexpr int32_t fasttext_magic = 793712314;
constexpr int32_t fasttext_version = 12;

// Throws an InputError that names the file, unless it is a whole, consistent, supervised model.
void check_fasttext_file(const Path& file);

}  // namespace triax::corpus
