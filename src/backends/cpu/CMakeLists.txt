triax_module(cpu USES validate LINKS DNNL::dnnl PkgConfig::hwy OpenMP::OpenMP_CXX)
# It includes itself once for each instruction set.
set_source_files_properties(kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
