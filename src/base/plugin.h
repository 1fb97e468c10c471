// Parts of triax that are loaded only when used, since their libraries are large and optional. They
// lie in $TRIAX_PLUGINS, or else in ../lib/triax beside the program.
#pragma once

#include <string>
#include <string_view>

#include "base/version.h"

namespace triax {

class Plugin {
 public:
  virtual ~Plugin() = default;

  // The versions of the libraries that it uses.
  virtual std::string version() const = 0;
};

template <typename Interface>
struct Loaded {
  const Interface* plugin = nullptr;
  std::string fault;  // why it is null
};

// Loads libtriax_NAME.so, which stays until the process ends. `library` is for messages.
Loaded<Plugin> load_any_plugin(std::string_view name, std::string_view library);

template <typename Interface>
Loaded<Interface> load_plugin(std::string_view name, std::string_view library) {
  const Loaded<Plugin> loaded = load_any_plugin(name, library);
  return {static_cast<const Interface*>(loaded.plugin), loaded.fault};
}

// $TRIAX_PLUGINS, or null.
const char* named_plugin_folder();

// Plug-ins share C++ types with the program, so they must come from the same build.
constexpr const char* plugin_stamp = TRIAX_VERSION " " __VERSION__;

}  // namespace triax

// Gives null to a program of another build.
#define TRIAX_EXPORT_PLUGIN(Type)                                                      \
  extern "C" __attribute__((visibility("default"))) const triax::Plugin* triax_plugin( \
      const char* stamp) {                                                             \
    static const Type plugin;                                                          \
    return std::string_view(stamp) == triax::plugin_stamp ? &plugin : nullptr;         \
  }
