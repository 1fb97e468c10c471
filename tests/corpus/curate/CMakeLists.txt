triax_tests(curate USES curate cpu threads
            LINKS nlohmann_json::nlohmann_json ${TRIAX_RAPIDCHECK} ZLIB::ZLIB PkgConfig::zstd)
target_sources(curate_test PRIVATE curation.cpp)

add_library(kill_at_rename MODULE kill_at_rename.cpp)
target_compile_definitions(curate_test PRIVATE KILL_AT_RENAME="$<TARGET_FILE:kill_at_rename>")
add_dependencies(curate_test triax kill_at_rename)
