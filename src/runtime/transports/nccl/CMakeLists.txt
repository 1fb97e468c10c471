if(NOT TRIAX_NCCL OR NOT TRIAX_NCCL_HEADERS)
  return()
endif()

triax_plugin_code(nccl triax_cuda_runtime)
target_include_directories(triax_nccl_code SYSTEM PUBLIC ${TRIAX_NCCL_HEADERS})

triax_plugin(triax_nccl nccl lib/triax triax_nccl_code ${TRIAX_NCCL} CUDA::cudart)
add_dependencies(plugins triax_nccl)
