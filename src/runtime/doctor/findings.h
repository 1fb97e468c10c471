// What `triax doctor` found, for people and as JSON.
#pragma once

#include <string>
#include <vector>

#include "base/plugin.h"
#include "runtime/comm/group.h"
#include "runtime/doctor/checks.h"

namespace triax::runtime {

struct Findings {
  struct Library {
    std::string name;
    std::string version;  // empty if it is missing
    std::string fault;
  };
  struct Gpu {
    std::string name;
    double compute_capability = 0;
    int64_t bytes = 0;
  };
  struct Machine {
    std::string node;
    std::string processor;
    int cores = 0;
    std::vector<std::string> instruction_sets;
    int64_t free_bytes = 0;
    std::vector<Library> libraries;
    std::vector<Gpu> gpus;
    std::string gpu_fault;  // why no GPU is used
  };
  struct Check {
    std::string node;
    std::string device;
    int cases = 0;
    std::vector<std::string> faults;
  };
  struct Transport {
    std::string name;
    std::string device;
    int ranks = 0;
    std::vector<CollectiveTiming> timings;
  };

  std::vector<Machine> machines;
  std::vector<Check> checks;
  std::vector<Transport> transports;

  // Collective: adds the machines and checks of all ranks, in their order.
  void gather(Group& world);

  // A missing GPU or library is no fault; a wrong result is.
  bool is_healthy() const;

  std::string json() const;
  std::string text() const;
};

template <typename Interface>
Findings::Library describe_library(const char* name, const Loaded<Interface>& loaded) {
  return {name, loaded.plugin != nullptr ? loaded.plugin->version() : "", loaded.fault};
}

}  // namespace triax::runtime
