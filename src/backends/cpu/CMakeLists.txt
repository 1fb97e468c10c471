triax_module(cpu USES validate LINKS DNNL::dnnl PkgConfig::hwy OpenMP::OpenMP_CXX)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  file(GLOB amx_sources CONFIGURE_DEPENDS amx/*.cpp)
  target_sources(triax_cpu PRIVATE ${amx_sources})
endif()
# It includes itself once for each instruction set.
set_source_files_properties(kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
