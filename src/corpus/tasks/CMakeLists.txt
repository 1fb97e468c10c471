triax_module(tasks USES records LINKS nlohmann_json::nlohmann_json ICU::uc)
triax_embed(triax_tasks corpus built_in_task_files ${PROJECT_SOURCE_DIR}/tasks/*.toml)
