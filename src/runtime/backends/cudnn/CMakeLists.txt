if(NOT TRIAX_CUDNN OR NOT TRIAX_CUDNN_HEADERS OR NOT EXISTS ${TRIAX_CUDNN_FRONTEND}/cudnn_frontend.h)
  return()
endif()

triax_plugin_code(cudnn triax_cuda_runtime)
target_include_directories(triax_cudnn_code SYSTEM PRIVATE ${TRIAX_CUDNN_HEADERS}
                                                           ${TRIAX_CUDNN_FRONTEND})
target_compile_definitions(triax_cudnn_code PRIVATE CUDNN_FRONTEND_SKIP_JSON_LIB)
# The front end is vast, and nearly all of it runs once for each plan.
target_compile_options(triax_cudnn_code PRIVATE -O0)

triax_plugin(triax_cudnn cudnn lib/triax triax_cudnn_code ${TRIAX_CUDNN} CUDA::nvrtc CUDA::cudart)
add_dependencies(plugins triax_cudnn)
