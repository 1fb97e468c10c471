// Hides OpenMP's binding variables, which cluster shells often set, from its library.
//
// With them, libgomp pins the main thread to one core as it loads. Every thread rank and tokenizer
// thread would inherit that core, and the job would see no other. Launchers bind ranks well enough.
#include <initializer_list>
#include <string_view>

namespace {

void hide_openmp_binding(int /*argc*/, char** /*argv*/, char** environment) {
  for (char** entry = environment; *entry != nullptr; ++entry) {
    for (const char* name : {"OMP_PROC_BIND=", "OMP_PLACES=", "GOMP_CPU_AFFINITY="}) {
      if (std::string_view(*entry).starts_with(name)) **entry = '_';
    }
  }
}

// This section runs before any library's constructor, when unsetenv does not work yet.
[[gnu::used, gnu::section(".preinit_array")]] auto* const before_libraries = &hide_openmp_binding;

}  // namespace
