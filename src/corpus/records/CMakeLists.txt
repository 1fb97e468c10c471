triax_module(records USES base LINKS simdjson::simdjson ICU::uc PkgConfig::zstd PkgConfig::brotli
                                     ZLIB::ZLIB)
