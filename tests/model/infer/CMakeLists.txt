add_library(triax_with_model STATIC with_model.cpp)
target_include_directories(triax_with_model PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(triax_with_model PUBLIC triax_infer triax_load triax_launch)

triax_tests(infer USES with_model loop)
add_dependencies(infer_test triax)
