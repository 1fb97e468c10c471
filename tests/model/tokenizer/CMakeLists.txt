triax_tests(tokenizer USES tokenizer LINKS ${TRIAX_RAPIDCHECK} nlohmann_json::nlohmann_json)
