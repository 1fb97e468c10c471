# triax_module(NAME [USES module...] [LINKS library...]) makes the library triax_NAME from the
# sources of the current folder. USES states the layering; LINKS are its own outside libraries.
function(triax_module name)
  cmake_parse_arguments(ARG "" "" "USES;LINKS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  list(TRANSFORM ARG_USES PREPEND triax_)
  add_library(triax_${name} STATIC ${sources})
  target_include_directories(triax_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(triax_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_LINKS})
endfunction()

# triax_tests(NAME [USES module...] [LINKS library...]) makes the GoogleTest program NAME_test from
# the *_test.cpp files of the current folder.
function(triax_tests name)
  cmake_parse_arguments(ARG "" "" "USES;LINKS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  list(TRANSFORM ARG_USES PREPEND triax_)
  add_executable(${name}_test ${sources})
  # GoogleTest's main comes first, because Debian's libfasttext.so has a main too.
  target_link_libraries(${name}_test PRIVATE GTest::gtest_main triax_test_support ${ARG_USES}
                                             ${ARG_LINKS})
  target_compile_options(${name}_test PRIVATE -O1)
  set_target_properties(${name}_test PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  set(seconds_until_hung 600)
  if(TRIAX_SANITIZE)
    set(seconds_until_hung 3600)  # sanitized kernels are about 75 times as slow
  endif()
  gtest_discover_tests(${name}_test TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST
                       DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES TIMEOUT ${seconds_until_hung} ENVIRONMENT RC_PARAMS=seed=1
                       ENVIRONMENT_MODIFICATION TRIAX_CACHE=set:${PROJECT_BINARY_DIR}/tests/cache)
endfunction()

# triax_plugin(TARGET FILE FOLDER library...) links libtriax_FILE.so, which exports one function.
function(triax_plugin target file folder)
  add_library(${target} MODULE)
  target_link_libraries(${target} PRIVATE ${ARGN})
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined
                      LINKER:--as-needed)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME triax_${file} LINKER_LANGUAGE CXX
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
endfunction()

# Adds each folder below the current one that has a CMakeLists.txt.
function(triax_add_folders)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt */*/CMakeLists.txt */*/*/CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()
