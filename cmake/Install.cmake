# `cmake --install`, and `cpack` for two Debian packages: triax, and its GPU plug-ins as triax-cuda.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)

install(TARGETS triax RUNTIME DESTINATION bin)
install(DIRECTORY tasks studies clusters configs examples DESTINATION share/triax)
install(DIRECTORY docs DESTINATION share/doc/triax)
install(FILES README.md LICENSE DESTINATION share/doc/triax)

set(shells bash zsh fish)
set(completions bash-completion/completions/triax zsh/site-functions/_triax
                fish/vendor_completions.d/triax.fish)
foreach(shell file IN ZIP_LISTS shells completions)
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET file FILENAME name)
  set(script ${PROJECT_BINARY_DIR}/completion.${shell})
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:triax>\" completion ${shell}
                                OUTPUT_FILE \"${script}\" COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${script} DESTINATION share/${folder} RENAME ${name})
endforeach()

# Libraries outside the system's folders, such as conda's or CUDA's, stay where they were found.
# Built files get the same RUNPATH. CMake would pad it with empty entries, which mean the current
# folder.
set(runpath INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
set_target_properties(triax PROPERTIES ${runpath})
foreach(plugin triax_arrow triax_cuda triax_cudnn triax_nccl)
  if(NOT TARGET ${plugin})
    continue()
  endif()
  set_target_properties(${plugin} PROPERTIES INSTALL_RPATH $ORIGIN ${runpath})
  if(plugin STREQUAL triax_arrow)
    install(TARGETS ${plugin} LIBRARY DESTINATION lib/triax)
  else()
    install(TARGETS ${plugin} LIBRARY DESTINATION lib/triax COMPONENT cuda)
  endif()
endforeach()

if(TRIAX_PYARROW_LIBRARIES)
  install(FILES ${TRIAX_PYARROW_LIBRARIES} DESTINATION lib/triax)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/triax)
  foreach(library IN LISTS TRIAX_PYARROW_LIBRARIES)
    cmake_path(GET library FILENAME name)
    file(CREATE_LINK ${library} ${PROJECT_BINARY_DIR}/lib/triax/${name} SYMBOLIC)
  endforeach()
  file(GLOB_RECURSE notices ${TRIAX_PYARROW}/../pyarrow-*/LICENSE.txt ${TRIAX_PYARROW}/../pyarrow-*/NOTICE.txt)
  install(FILES ${notices} DESTINATION share/doc/triax/arrow)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The triax project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "From raw text to a trained, evaluated language model")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE zstd)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_MAIN_PACKAGE_NAME triax)
# Without CUDA there is one component, and CPack then ignores the settings that name it.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The first two are loaded for downloads.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libcurl4, libssl3, ca-certificates, openmpi-bin, wordnet-base")
set(CPACK_DEBIAN_CUDA_PACKAGE_SHLIBDEPS OFF)
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "triax (= ${PROJECT_VERSION})")
include(CPack)
