triax_module(curate USES comm filters tasks web
             LINKS ICU::uc nlohmann_json::nlohmann_json PkgConfig::hwy PkgConfig::zstd)
# It includes itself once for each instruction set.
set_source_files_properties(minhash_kernel.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# It must not see the definition of make_filter, since the filters' classes are incomplete there.
set_source_files_properties(filter_list.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
