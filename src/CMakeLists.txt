add_custom_target(plugins)
triax_add_folders()

# The plug-ins, or their emulated twins, hold copies of these.
set_target_properties(triax_base triax_device triax_comm triax_validate triax_reference
                      triax_doctor PROPERTIES POSITION_INDEPENDENT_CODE ON)
