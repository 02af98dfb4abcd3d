// The element types as C++ types, and conversions between them, for kernels that are plain loops.
#pragma once

#include "opc/elementwise.h"
#include "opc/half.h"
#include "opc/math.h"

namespace opc {

struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

// In memory it is a byte, and any but 0 is true.
struct Flag {
  u8 byte;
  Flag(bool value = false) : byte(value) {}
  operator bool() const { return byte != 0; }
};

// A float that is too large for an integer type becomes that type's largest or least value.
template <class To, class From> OPC_INLINE To as(From x) {
  if constexpr (same<To, From>) return x;
  else if constexpr (same<From, f16>) return as<To>(f16_to_f32(x.bits));
  else if constexpr (same<From, bf16>) return as<To>(bf16_to_f32(x.bits));
  else if constexpr (same<To, f16> && same<From, f64>) return {f64_to_f16(x)};
  else if constexpr (same<To, f16>) return {f32_to_f16(as<f32>(x))};
  else if constexpr (same<To, bf16>) return {f32_to_bf16(as<f32>(x))};
  else if constexpr (same<To, bool>) return x != From(0);
  else if constexpr (same<From, bool>) return To(x);
  else return cast<To>(x);
}

}  // namespace opc
