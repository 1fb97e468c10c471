triax_module(text USES base LINKS simdjson::simdjson ICU::uc PkgConfig::pcre2 PkgConfig::zstd
                                  ZLIB::ZLIB)
