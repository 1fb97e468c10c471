# Language level, warnings, sanitizers and the tools that make rebuilds quick.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Without contraction, a formula rounds the same way wherever the compiler inlines it.
set(cxx_options -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-sign-compare
                -ffp-contract=off)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>")
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 warns falsely inside std::string (GCC bug 105329).
  set(CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS} -Wno-restrict")
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_UNITY_BUILD)
  # It takes the included source files for headers.
  set(CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS} -Wno-subobject-linkage")
endif()

if(TRIAX_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=${TRIAX_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${TRIAX_SANITIZE})
endif()

find_program(TRIAX_CCACHE ccache)
if(TRIAX_CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${TRIAX_CCACHE})
endif()

include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=mold TRIAX_HAS_MOLD)
if(TRIAX_HAS_MOLD AND NOT TRIAX_SANITIZE)
  add_link_options(-fuse-ld=mold)
endif()
