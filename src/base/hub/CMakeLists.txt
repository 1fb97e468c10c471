triax_module(hub USES base LINKS nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# Only their headers: the libraries are loaded when first used.
target_include_directories(triax_hub SYSTEM PRIVATE ${curl_INCLUDE_DIRS} ${crypto_INCLUDE_DIRS})
