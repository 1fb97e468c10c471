triax_module(serve USES infer chat LINKS httplib::httplib nlohmann_json::nlohmann_json)
if(debian_httplib_FOUND AND debian_httplib_VERSION VERSION_LESS 0.12)
  target_compile_definitions(triax_serve PRIVATE TRIAX_HTTPLIB_LACKS_LIMITS)
endif()
