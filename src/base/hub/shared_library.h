// A library that is loaded when first used. Linked in the usual way, libcurl and the thirty
// libraries behind it would slow the start of every command.
#pragma once

#include <dlfcn.h>

#include <string>

#include "base/error.h"

namespace triax {

// It stays loaded until the process ends.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_LAZY)) {
    if (handle_ == nullptr) throw Error("downloads need {}; install it: {}", name, dlerror());
  }

  template <typename Function>
  Function* find(const char* name) const {
    void* address = dlsym(handle_, name);
    if (address == nullptr) throw Error("downloads need a newer library: {}", dlerror());
    return reinterpret_cast<Function*>(address);
  }

 private:
  void* handle_;
};

}  // namespace triax

// Declares a member that points to the function of this name in the member `library`.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define TRIAX_LIBRARY_FUNCTION(name) decltype(&::name) name = library.find<decltype(::name)>(#name)
