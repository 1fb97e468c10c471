add_custom_target(gpu_plugins)
triax_add_folders()

# The plug-ins hold copies of these.
set_target_properties(triax_base triax_device triax_comm triax_validate triax_reference PROPERTIES
                      POSITION_INDEPENDENT_CODE ON)
