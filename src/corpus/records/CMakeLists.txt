triax_module(records USES hub LINKS simdjson::simdjson nlohmann_json::nlohmann_json PkgConfig::zstd
                                     PkgConfig::brotli ZLIB::ZLIB)
