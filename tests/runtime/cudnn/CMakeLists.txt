if(NOT TARGET triax_cudnn)
  return()
endif()

add_library(absent_driver SHARED absent_driver.cpp)
set_target_properties(absent_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

triax_tests(cudnn USES cuda_runtime LINKS nlohmann_json::nlohmann_json)
target_sources(cudnn_test PRIVATE ${PROJECT_SOURCE_DIR}/src/runtime/backends/cuda/attention_calls.cpp)
target_compile_definitions(cudnn_test PRIVATE ABSENT_DRIVER="$<TARGET_FILE:absent_driver>"
                                              CUDNN_PLUGIN="$<TARGET_FILE:triax_cudnn>")
add_dependencies(cudnn_test absent_driver triax_cudnn)
