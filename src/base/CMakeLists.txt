triax_module(base LINKS PkgConfig::toml PkgConfig::xxhash ICU::uc ${CMAKE_DL_LIBS})
target_link_libraries(triax_base PUBLIC fmt::fmt Threads::Threads)
