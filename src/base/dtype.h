// Element types, and conversion between fp32 and bf16.
#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace triax {

enum class DType : uint8_t { fp32, bf16, int32, int8 };  // int8 values have scales

constexpr int64_t size_of(DType dtype) {
  return dtype == DType::int8 ? 1 : dtype == DType::bf16 ? 2 : 4;
}

// The type of the values that a model of this precision computes with.
constexpr DType values_of(DType precision) {
  return precision == DType::int8 ? DType::bf16 : precision;
}

constexpr std::string_view name_of(DType dtype) {
  constexpr std::string_view names[] = {"fp32", "bf16", "int32", "int8"};
  return names[static_cast<int>(dtype)];
}

// The upper half of an fp32 value.
struct Bf16 {
  uint16_t bits;
};

inline float to_float(Bf16 value) { return std::bit_cast<float>(uint32_t{value.bits} << 16); }

// Rounds to nearest even. NaN stays NaN.
inline Bf16 to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7fffffffU) > 0x7f800000U) return {static_cast<uint16_t>((bits >> 16) | 0x40U)};
  return {static_cast<uint16_t>((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16)};
}

}  // namespace triax
