add_library(triax_test_support STATIC stuck_mpirun.cpp support.cpp)
target_include_directories(triax_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(triax_test_support PUBLIC triax_load GTest::gmock GTest::gtest_main)
target_compile_definitions(triax_test_support PRIVATE TRIAX_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                      TRIAX_BINARY_DIR="${PROJECT_BINARY_DIR}")
