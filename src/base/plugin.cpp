#include "base/plugin.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>

#include "base/files.h"

namespace triax {
namespace {

Path plugin_folder() {
  if (const char* folder = named_plugin_folder()) return std::filesystem::absolute(folder);
  std::error_code ignored;
  const Path program = std::filesystem::read_symlink("/proc/self/exe", ignored);
  return program.parent_path().parent_path() / "lib/triax";
}

}  // namespace

const char* named_plugin_folder() {
  const char* folder = std::getenv("TRIAX_PLUGINS");
  return folder != nullptr && *folder != '\0' ? folder : nullptr;
}

Loaded<Plugin> load_any_plugin(std::string_view name, std::string_view library) {
  const Path file = plugin_folder() / fmt::format("libtriax_{}.so", name);
  std::error_code ignored;
  if (!exists(file, ignored)) {
    return {.fault =
                fmt::format("triax was built without {} (there is no {})", library, file.string())};
  }
  void* handle = dlopen(file.c_str(), RTLD_NOW);
  if (handle == nullptr) {
    return {.fault = fmt::format("{} does not load; add its folder to LD_LIBRARY_PATH ({})",
                                 library, dlerror())};
  }
  auto* entry = reinterpret_cast<const Plugin* (*)(const char*)>(dlsym(handle, "triax_plugin"));
  const Plugin* plugin = entry != nullptr ? entry(plugin_stamp) : nullptr;
  if (plugin == nullptr) return {.fault = file.string() + " is from another build of triax"};
  return {.plugin = plugin};
}

}  // namespace triax
