triax_module(records USES base LINKS simdjson::simdjson nlohmann_json::nlohmann_json PkgConfig::zstd
                                     PkgConfig::brotli ZLIB::ZLIB)
