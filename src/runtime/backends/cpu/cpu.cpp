#include "runtime/backends/cpu/cpu.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/format.h"
#include "runtime/backends/cpu/kernels.h"
#include "runtime/backends/cpu/memory.h"
#include "runtime/backends/cpu/onednn.h"
#include "runtime/backends/cpu/operations.h"
#include "runtime/backends/cpu/team.h"
#include "runtime/backends/host_stream.h"
#include "runtime/backends/validate/validate.h"

namespace triax::runtime {
namespace {

struct InstructionSet {
  std::string name;
  const cpu::Kernels* kernels;
  bool has_bf16;
};

#ifdef __x86_64__
constexpr cpu::squares::SquareKernels square_kernels = {
    cpu::squares::multiply, cpu::squares::forward_pass, cpu::squares::backward_pass};
#else
constexpr cpu::squares::SquareKernels square_kernels = {};
#endif

// The name in TRIAX_MAX_ISA and all below it.
std::vector<std::string> allowed_names() {
  std::vector<std::string> names = {"amx",  "avx512_bf16", "avx512",  "avx2",
                                    "sse4", "neon",        "portable"};
  const char* limit = std::getenv("TRIAX_MAX_ISA");
  if (limit == nullptr || *limit == '\0') return names;
  const auto best = std::find(names.begin(), names.end(), limit);
  if (best == names.end()) {
    throw InputError("TRIAX_MAX_ISA={} names no instruction set; use {}", limit,
                     format_list(names, "or"));
  }
  return {best, names.end()};
}

std::vector<InstructionSet> find_instruction_sets() {
  const std::vector<std::string> allowed = allowed_names();
  cpu::limit_onednn(allowed.front());
  std::vector<InstructionSet> sets;
  for (const auto& [name, kernels] : cpu::runnable_kernels()) {
    if (std::find(allowed.begin(), allowed.end(), name) == allowed.end()) continue;
    const std::string_view bf16 = cpu::onednn_bf16_instructions();
    if (name != "avx512_bf16") {
      sets.push_back({std::string(name), kernels, false});
    } else if (!bf16.empty()) {
      if (bf16 == "amx") sets.push_back({"amx", kernels, true});
      sets.push_back({"avx512_bf16", kernels, true});
    }
  }
  return sets;
}

const std::vector<InstructionSet>& instruction_sets() {
  static const std::vector<InstructionSet> sets = find_instruction_sets();
  return sets;
}

class CpuStream final : public HostStream {
 public:
  CpuStream(const cpu::Method& method, int threads) : team_(method, threads) {}

  void run(const Operation& operation) override {
    validate(operation);
    const cpu::FlushDenormals flush;
    cpu::run_operation(team_, operation);
  }

 private:
  cpu::Team team_;
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const cpu::Method& method) : method_(method) {}

  Memory allocate(int64_t bytes) override { return cpu::allocate_resident(bytes); }

  std::unique_ptr<Stream> open_stream(int threads) override {
    ensure(threads >= 1, "a stream has at least one thread");
    return std::make_unique<CpuStream>(method_, threads);
  }

  bool prefers_bf16() const override { return method_.squares != nullptr; }

 private:
  cpu::Method method_;
};

}  // namespace

const std::vector<std::string>& cpu_instruction_sets() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> result;
    for (const InstructionSet& set : instruction_sets()) result.push_back(set.name);
    return result;
  }();
  return names;
}

std::unique_ptr<Device> make_cpu_device() {
  // Our own products are the faster ones under AVX2, and oneDNN as packaged has only plain loops
  // for Arm.
  const InstructionSet& best = instruction_sets().front();
  return make_cpu_device({best.name, best.has_bf16 || best.name == "avx512"});
}

std::unique_ptr<Device> make_cpu_device(const CpuPath& path) {
  for (const InstructionSet& set : instruction_sets()) {
    if (set.name != path.instruction_set) continue;
    return std::make_unique<CpuDevice>(cpu::Method{
        .kernels = set.kernels,
        .onednn_fp32 = path.uses_onednn,
        .squares = set.has_bf16 ? &square_kernels : nullptr,
        .unit = set.name == "amx" ? cpu::squares::Unit::tiles : cpu::squares::Unit::vectors});
  }
  throw Error("this processor cannot run the instruction set {}", path.instruction_set);
}

}  // namespace triax::runtime
