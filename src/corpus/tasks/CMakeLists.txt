triax_module(tasks USES records LINKS ICU::uc PkgConfig::pcre2)
triax_embed(triax_tasks corpus built_in_task_files ${PROJECT_SOURCE_DIR}/tasks/*.toml)
