cmake_minimum_required(VERSION 3.25)
project(triax VERSION 0.1.0 LANGUAGES C CXX)

option(TRIAX_TESTS "Build the tests and the kernel benchmarks" ON)
set(TRIAX_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as thread or address,undefined")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)
include(cmake/Embed.cmake)
include(cmake/Modules.cmake)

add_subdirectory(src)
if(TRIAX_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
