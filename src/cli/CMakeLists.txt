file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(triax ${sources})
target_compile_definitions(triax PRIVATE TRIAX_VERSION="${PROJECT_VERSION}")
target_link_libraries(triax PRIVATE triax_data triax_text CLI11::CLI11)
