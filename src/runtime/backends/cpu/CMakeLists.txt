triax_module(cpu USES validate LINKS PkgConfig::hwy)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  file(GLOB packed_sources CONFIGURE_DEPENDS packed/*.cpp)
  target_sources(triax_cpu PRIVATE ${packed_sources})
endif()
# It includes itself once for each instruction set.
set_source_files_properties(kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
