triax_module(base LINKS PkgConfig::toml PkgConfig::xxhash ICU::uc)
target_link_libraries(triax_base PUBLIC fmt::fmt Threads::Threads)
