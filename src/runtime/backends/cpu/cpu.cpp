#include "runtime/backends/cpu/cpu.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/format.h"
#include "runtime/backends/cpu/kernels.h"
#include "runtime/backends/cpu/memory.h"
#include "runtime/backends/cpu/operations.h"
#include "runtime/backends/cpu/thread_pool.h"
#include "runtime/backends/host.h"
#include "runtime/backends/validate/validate.h"

namespace triax::runtime {
namespace {

struct InstructionSet {
  std::string name;
  cpu::Method method;
};

#ifdef __x86_64__
constexpr cpu::packed::PackedKernels packed_kernels = {
    cpu::packed::claim_tiles, cpu::packed::multiply, cpu::packed::forward_pass,
    cpu::packed::backward_pass};
#else
constexpr cpu::packed::PackedKernels packed_kernels = {};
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
  std::vector<InstructionSet> sets;
  for (const cpu::KernelSet& set : cpu::runnable_kernels()) {
    if (std::ranges::find(allowed, set.name) == allowed.end()) continue;
    cpu::Method method{.kernels = set.kernels, .integer = set.integer};
    if (set.name != "avx512_bf16") {
      method.uses_int16 = set.is_faster_in_int16;
    } else {
      method.packed = &packed_kernels;
      if (allowed.front() == "amx" && packed_kernels.claim_tiles()) {
        sets.emplace_back(InstructionSet{"amx", method}).method.unit = cpu::packed::Unit::tiles;
      }
    }
    sets.push_back({std::string(set.name), method});
  }
  return sets;
}

const std::vector<InstructionSet>& instruction_sets() {
  static const std::vector<InstructionSet> sets = find_instruction_sets();
  return sets;
}

class CpuStream final : public HostStream {
 public:
  CpuStream(const cpu::Method& method, int threads) : pool_(method, threads) {}

  void run(const Operation& operation) override {
    validate(operation);
    const cpu::FlushDenormals flush;
    cpu::run_operation(pool_, operation);
  }

 private:
  cpu::ThreadPool pool_;
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const cpu::Method& method) : method_(method) {}

  Memory allocate(int64_t bytes) override { return cpu::allocate_resident(bytes); }

  std::unique_ptr<Stream> open_stream(int threads) override {
    ensure(threads >= 1, "a stream has at least one thread");
    return std::make_unique<CpuStream>(method_, threads);
  }

  bool prefers_bf16() const override { return method_.packed != nullptr || method_.uses_int16; }
  bool takes_int8() const override { return method_.integer != nullptr; }
  bool multiplies_in_int8() const override { return method_.uses_int8(); }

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
  return std::make_unique<CpuDevice>(instruction_sets().front().method);
}

std::unique_ptr<Device> make_cpu_device(const std::string& instruction_set) {
  for (const InstructionSet& set : instruction_sets()) {
    if (set.name == instruction_set) return std::make_unique<CpuDevice>(set.method);
  }
  throw Error("this processor cannot run the instruction set {}", instruction_set);
}

}  // namespace triax::runtime
