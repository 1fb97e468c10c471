# Short versions of the fault script. Eight rounds of damage flip and cut each kind of file once.

function(triax_fault_test name)
  add_test(NAME faults.${name}
           COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/faults.py ${ARGN}
                   --triax $<TARGET_FILE:triax>)
  set_tests_properties(faults.${name} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77
                       ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)  # Open MPI leaks
endfunction()

triax_fault_test(Kills kill --rounds 8)
triax_fault_test(FullDisks disk --rounds 4)
triax_fault_test(DamagedFiles damage --rounds 8)
triax_fault_test(KillsAndOtherLayouts layouts --rounds 5)
