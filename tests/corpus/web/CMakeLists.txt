triax_tests(web USES web LINKS nlohmann_json::nlohmann_json ZLIB::ZLIB PkgConfig::zstd)
