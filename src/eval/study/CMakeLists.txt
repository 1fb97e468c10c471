triax_module(study USES scoring LINKS ICU::uc nlohmann_json::nlohmann_json)
triax_embed(triax_study eval built_in_study_files ${PROJECT_SOURCE_DIR}/studies/*.t*)
