// Settings that come from the environment.
#pragma once

#include <cstdlib>
#include <initializer_list>
#include <string>

namespace triax {

// The first of these variables that is set and not empty.
inline std::string environment_variable(std::initializer_list<const char*> names,
                                        const std::string& fallback = {}) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

}  // namespace triax
