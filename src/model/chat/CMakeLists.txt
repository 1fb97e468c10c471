triax_module(chat USES jinja hf LINKS nlohmann_json::nlohmann_json)
