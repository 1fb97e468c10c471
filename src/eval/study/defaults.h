// The files of studies/, which are compiled into the program.
#pragma once

#include <span>
#include <string_view>

#include "base/embedded.h"
#include "base/error.h"

namespace triax::eval {

std::span<const EmbeddedFile> built_in_study_files();

inline std::string_view study_default(std::string_view name) {
  for (const EmbeddedFile& file : built_in_study_files()) {
    if (file.name == name) return file.text;
  }
  throw Error("internal error, there is no built-in file {}", name);
}

}  // namespace triax::eval
