triax_tests(gpu USES conformance project plugins cpu LINKS nlohmann_json::nlohmann_json)
target_compile_definitions(gpu_test PRIVATE TRIAX_BINARY_DIR="${PROJECT_BINARY_DIR}")
target_sources(gpu_test PRIVATE gpus.cpp)
if(NOT TARGET triax_nccl_code)
  return()
endif()

find_library(TRIAX_BOOST_CONTEXT boost_context REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS emulator/*.cpp)
add_library(triax_emulator SHARED ${sources})
target_include_directories(triax_emulator PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(triax_emulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS}
                                                        ${TRIAX_NCCL_HEADERS})
target_link_libraries(triax_emulator PRIVATE Threads::Threads)

# The plug-ins' own code, with the emulator in the place of NVIDIA's libraries.
set(folder tests/emulated)
triax_plugin(emulated_nccl nccl ${folder} triax_nccl_code triax_emulator)
triax_plugin(emulated_cudnn cudnn ${folder} triax_comm triax_reference triax_emulator)
target_sources(emulated_cudnn PRIVATE fused_attention.cpp)
triax_plugin(emulated_cuda cuda ${folder} triax_cuda_code triax_doctor triax_emulator
             ${TRIAX_BOOST_CONTEXT})

file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/runtime/backends/cuda/kernels/*.cu)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
target_sources(emulated_cuda PRIVATE ${kernels} kernel_shim/blocks.cpp
                                     kernel_shim/operand_check.cpp)
target_include_directories(emulated_cuda BEFORE PRIVATE kernel_shim)
target_compile_options(emulated_cuda PRIVATE -O1 -Wno-unknown-pragmas -fno-strict-aliasing)
set_target_properties(emulated_cuda PROPERTIES CXX_VISIBILITY_PRESET hidden)

add_dependencies(gpu_test emulated_cuda emulated_cudnn emulated_nccl)
