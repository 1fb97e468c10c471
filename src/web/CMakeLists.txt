triax_module(web USES text LINKS ICU::uc ZLIB::ZLIB PkgConfig::zstd PkgConfig::brotli
                                 PkgConfig::uchardet)
