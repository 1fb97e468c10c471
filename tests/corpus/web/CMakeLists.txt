triax_tests(web USES web LINKS ICU::uc nlohmann_json::nlohmann_json ZLIB::ZLIB PkgConfig::zstd)
