triax_module(tasks USES records)
triax_embed(triax_tasks corpus built_in_task_files ${PROJECT_SOURCE_DIR}/tasks/*.toml)
