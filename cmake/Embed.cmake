# triax_embed(TARGET GROUP FUNCTION PATTERN...) compiles the files that the patterns match into
# TARGET, which declares `std::span<const EmbeddedFile> FUNCTION();` in namespace triax::GROUP.
function(triax_embed target group function)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(rows "")
  foreach(file IN LISTS files)
    cmake_path(GET file FILENAME name)
    file(SIZE ${file} size)
    file(READ ${file} bytes HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
    string(APPEND rows "      {\"${name}\", {\"${bytes}\", ${size}}},\n")
  endforeach()
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include "base/embedded.h"

namespace triax::@group@ {

std::span<const EmbeddedFile> @function@() {
  static constexpr EmbeddedFile files[] = {
@rows@  };
  return files;
}

}  // namespace triax::@group@
]])
  target_sources(${target} PRIVATE ${source})
endfunction()
