// Matrix products through oneDNN 2 or 3. fp32 and bf16 take the same code.
#pragma once

#include <memory>
#include <string_view>

#include "runtime/device/operations.h"

namespace triax::runtime::cpu {

// Keeps oneDNN, in the whole process, at or below an instruction set. Call it before all else here.
void limit_onednn(std::string_view instruction_set);

// "amx", "avx512_bf16", or nothing if oneDNN has no bf16 instructions to use.
std::string_view onednn_bf16_instructions();

// Keeps the code that oneDNN generates for each shape. For one thread at a time.
class OnednnProducts {
 public:
  OnednnProducts();
  ~OnednnProducts();

  // On the calling thread alone. Dense operands take the fastest kernels.
  void multiply(const Matmul& op);

 private:
  class Cache;
  std::unique_ptr<Cache> cache_;  // made on first use
};

}  // namespace triax::runtime::cpu
