triax_module(study USES eval tasks infer LINKS ICU::uc nlohmann_json::nlohmann_json)
triax_embed(triax_study built_in_study_files ${PROJECT_SOURCE_DIR}/studies/*.t*)
