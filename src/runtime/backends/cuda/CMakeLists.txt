if(NOT CUDAToolkit_FOUND)
  return()
endif()

add_library(triax_cuda_runtime STATIC runtime.cpp)
target_link_libraries(triax_cuda_runtime PUBLIC triax_comm triax_validate)
target_include_directories(triax_cuda_runtime SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
set_target_properties(triax_cuda_runtime PROPERTIES POSITION_INDEPENDENT_CODE ON)

triax_plugin_code(cuda triax_cuda_runtime)
if(NOT CMAKE_CUDA_COMPILER_LOADED)
  return()
endif()

file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cu)
add_library(triax_kernels OBJECT ${kernels})
target_link_libraries(triax_kernels PUBLIC triax_cuda_runtime)
set_target_properties(triax_kernels PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
# A kernel that spills registers does not compile.
target_compile_options(triax_kernels PRIVATE --expt-relaxed-constexpr
                       -Xptxas=--warn-on-spills,--warning-as-error)

triax_plugin(triax_cuda cuda lib/triax triax_cuda_code triax_kernels CUDA::cublasLt CUDA::cudart)
add_dependencies(plugins triax_cuda)
