triax_tests(records USES records tokenizer LINKS ${TRIAX_RAPIDCHECK} PkgConfig::zstd ZLIB::ZLIB)
