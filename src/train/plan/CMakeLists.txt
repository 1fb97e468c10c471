triax_module(plan USES loop LINKS nlohmann_json::nlohmann_json)
triax_embed(triax_plan train built_in_cluster_files ${PROJECT_SOURCE_DIR}/clusters/*.toml)
