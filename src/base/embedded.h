// Files that are compiled into the program, by triax_embed in cmake/Embed.cmake.
#pragma once

#include <span>
#include <string_view>

namespace triax {

struct EmbeddedFile {
  std::string_view name;  // without its folder
  std::string_view text;
};

}  // namespace triax
