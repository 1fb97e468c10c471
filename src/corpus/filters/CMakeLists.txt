triax_module(filters USES web LINKS ICU::uc)

# Puts absent/STAND_IN in the place of the files that need a library.
function(do_without stand_in)
  set_source_files_properties(${ARGN} PROPERTIES HEADER_FILE_ONLY ON)
  target_sources(triax_filters PRIVATE absent/${stand_in})
endfunction()

if(TRIAX_CLD2_HEADERS AND TRIAX_CLD2 AND TRIAX_CLD2_FULL)
  # The full tables replace CLD2's small ones only if their library is loaded first. Nothing names a
  # symbol that it alone has, so --as-needed would drop it. One flag, which CMake cannot reorder.
  target_link_libraries(triax_filters PRIVATE
                        -Wl,--push-state,--no-as-needed,${TRIAX_CLD2_FULL},${TRIAX_CLD2},--pop-state)
  target_include_directories(triax_filters SYSTEM PRIVATE ${TRIAX_CLD2_HEADERS})
else()
  message(STATUS "Building without CLD2")
  do_without(language.cpp language.cpp)
endif()

if(TRIAX_FASTTEXT_HEADERS AND TRIAX_FASTTEXT)
  target_link_libraries(triax_filters PRIVATE ${TRIAX_FASTTEXT})
  target_include_directories(triax_filters SYSTEM PRIVATE ${TRIAX_FASTTEXT_HEADERS})
else()
  message(STATUS "Building without fastText")
  do_without(quality.cpp fasttext_input.cpp quality_model.cpp quality_training.cpp)
endif()
