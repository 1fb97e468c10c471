# The suite of operations, for a program that defines all_targets.
add_library(triax_conformance OBJECT conformance.cpp)
target_link_libraries(triax_conformance PUBLIC triax_doctor triax_test_support)
target_compile_options(triax_conformance PRIVATE -O1)

triax_tests(backends USES conformance cpu trace)
