#include "runtime/doctor/findings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/format.h"

namespace triax::runtime {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CollectiveTiming, name, bytes, seconds, is_right)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Findings::Library, name, version, fault)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Findings::Gpu, name, compute_capability, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Findings::Machine, node, processor, cores, instruction_sets,
                                   free_bytes, libraries, gpus, gpu_fault)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Findings::Check, node, device, cases, faults)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Findings::Transport, name, device, ranks, timings)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Findings, machines, checks, transports)

namespace {

std::string describe(const Findings::Machine& machine) {
  std::string text = fmt::format("Machine {}\n", machine.node);
  const auto add = [&](const std::string& name, const std::string& value) {
    text += fmt::format("  {:<10} {}\n", name, value);
  };
  add("processor", fmt::format("{}, {} usable cores, {}", machine.processor, machine.cores,
                               fmt::join(machine.instruction_sets, " ")));
  add("memory", format_bytes(machine.free_bytes) + " free");
  for (const Findings::Library& library : machine.libraries) {
    add(library.name, library.version.empty() ? "none: " + library.fault : library.version);
  }
  for (size_t i = 0; i < machine.gpus.size(); ++i) {
    const Findings::Gpu& gpu = machine.gpus[i];
    add(fmt::format("GPU {}", i), fmt::format("{}, compute capability {:.1f}, {}", gpu.name,
                                              gpu.compute_capability, format_bytes(gpu.bytes)));
  }
  if (!machine.gpu_fault.empty()) add("GPUs", "not used: " + machine.gpu_fault);
  return text + "\n";
}

std::string describe(const Findings::Check& check) {
  std::string text = fmt::format("  {} on {}: {} of {} right\n", check.device, check.node,
                                 check.cases - check.faults.size(), check.cases);
  for (const std::string& fault : check.faults) text += fmt::format("    WRONG: {}\n", fault);
  return text;
}

std::string describe(const Findings::Transport& transport) {
  std::string text = fmt::format("\nCollectives of {} ranks on the {}, by {}\n", transport.ranks,
                                 transport.device, transport.name);
  for (const CollectiveTiming& timing : transport.timings) {
    text += fmt::format("  {:<18} {:>9} {:>10.3f} ms {:>8.2f} GB/s{}\n", timing.name,
                        format_bytes(timing.bytes), timing.seconds * 1e3,
                        static_cast<double>(timing.bytes) / timing.seconds / 1e9,
                        timing.is_right ? "" : "  WRONG");
  }
  return text;
}

}  // namespace

void Findings::gather(Group& world) {
  const std::vector<std::string> parts = world.gather_bytes(json());
  machines.clear();
  checks.clear();
  for (const std::string& part : parts) {
    const auto found = nlohmann::json::parse(part).get<Findings>();
    machines.insert(machines.end(), found.machines.begin(), found.machines.end());
    checks.insert(checks.end(), found.checks.begin(), found.checks.end());
  }
}

bool Findings::is_healthy() const {
  const auto is_right = [](const Transport& transport) {
    return std::ranges::all_of(transport.timings, &CollectiveTiming::is_right);
  };
  return std::ranges::all_of(transports, is_right) &&
         std::ranges::all_of(checks, [](const Check& check) { return check.faults.empty(); });
}

std::string Findings::json() const {
  nlohmann::json all = *this;
  all["healthy"] = is_healthy();
  return all.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

std::string Findings::text() const {
  std::string all;
  for (const Machine& machine : machines) all += describe(machine);
  all += "Operations, against the reference back end\n";
  for (const Check& check : checks) all += describe(check);
  for (const Transport& transport : transports) all += describe(transport);
  return all + (is_healthy() ? "\nAll results are right.\n" : "\nSome results are WRONG.\n");
}

}  // namespace triax::runtime
