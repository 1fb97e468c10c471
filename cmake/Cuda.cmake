# Finds what the GPU plug-ins need. Each is built only if its libraries are there.
option(TRIAX_CUDA "Build the GPU plug-ins if CUDA is found" ON)
option(TRIAX_NVCC "Compile the kernels for GPUs; the linter sees them through the emulator" ON)
set(TRIAX_CUDNN_FRONTEND ${PROJECT_SOURCE_DIR}/build/cudnn-frontend/include
    CACHE PATH "The folder of cudnn_frontend.h, which ./run fetches")

# Neither nvcc's code nor the emulator's fibers suit the sanitizers.
if(TRIAX_CUDA AND NOT TRIAX_SANITIZE)
  find_package(CUDAToolkit 12.4 QUIET)
endif()
if(NOT CUDAToolkit_FOUND)
  message(STATUS "Building without CUDA")
  return()
endif()

if(TRIAX_NVCC)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  set(architectures 80-real 90)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND architectures 100-real 120-real)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "Machine code, and PTX for 90")
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  enable_language(CUDA)
  # CMake knows nvcc's C++20 flag only from 3.25.2, so its check of the compiler must come first.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_STANDARD_REQUIRED ON)
  set(CMAKE_CUDA_EXTENSIONS OFF)
endif()

find_path(TRIAX_CUDNN_HEADERS cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(TRIAX_CUDNN cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
find_path(TRIAX_NCCL_HEADERS nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(TRIAX_NCCL nccl HINTS ${CUDAToolkit_LIBRARY_DIR})

# triax_plugin_code(NAME library...) compiles the current folder's C++ once, for a plug-in and for
# its emulated twin.
function(triax_plugin_code name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/runtime.cpp$")  # a library of its own
  add_library(triax_${name}_code OBJECT ${sources})
  target_link_libraries(triax_${name}_code PUBLIC ${ARGN})
  set_target_properties(triax_${name}_code PROPERTIES POSITION_INDEPENDENT_CODE ON
                        CXX_VISIBILITY_PRESET hidden)
endfunction()
