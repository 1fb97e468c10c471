triax_tests(text USES text LINKS ${TRIAX_RAPIDCHECK} PkgConfig::zstd ZLIB::ZLIB)
