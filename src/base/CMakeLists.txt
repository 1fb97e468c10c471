triax_module(base LINKS PkgConfig::toml PkgConfig::xxhash ICU::uc simdjson::simdjson
                         ${CMAKE_DL_LIBS})
target_link_libraries(triax_base PUBLIC fmt::fmt Threads::Threads)
