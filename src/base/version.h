// CMake reads the version from here.
#pragma once

#define TRIAX_VERSION "0.1.0"
