// Conversions between doubles and the two 16-bit floats.
#pragma once

#include <stdint.h>

namespace checker {

// `fraction` is the number of stored bits of mantissa. Rounding is to the nearest, with ties to even.
template <int fraction>
struct Format16 {
  static constexpr int bias = (1 << (14 - fraction)) - 1, dropped = 52 - fraction;
  static constexpr uint64_t infinity = uint64_t(2 * bias + 1) << fraction, rebias = uint64_t(1023 - bias)
                                                                                    << fraction;
  // The doubles just above this one are as far apart as the subnormals are, so adding it rounds to them.
  static constexpr uint64_t anchor_bits = uint64_t(1023 + 53 - bias - fraction) << 52;
  static constexpr double anchor = __builtin_bit_cast(double, anchor_bits);

  static constexpr uint16_t from(double value) {
    uint64_t bits = __builtin_bit_cast(uint64_t, value), sign = bits >> 63 << 15, magnitude = bits << 1 >> 1;
    if (value != value) return sign | infinity | 1 << (fraction - 1);
    if (magnitude >> dropped < rebias + (1 << fraction))
      return sign |
             (__builtin_bit_cast(uint64_t, anchor + __builtin_bit_cast(double, magnitude)) - anchor_bits);
    uint64_t nearest =
        ((magnitude + (1ull << (dropped - 1)) - 1 + (magnitude >> dropped & 1)) >> dropped) - rebias;
    return sign | (nearest < infinity ? nearest : infinity);
  }

  static constexpr double to(uint16_t bits) {
    uint64_t magnitude = bits & 0x7fff, wide = (magnitude + rebias) << dropped;
    if (magnitude >= infinity) wide |= 0x7ffull << 52;
    double value = magnitude >> fraction ? __builtin_bit_cast(double, wide)
                                         : __builtin_bit_cast(double, anchor_bits + magnitude) - anchor;
    return __builtin_bit_cast(double, __builtin_bit_cast(uint64_t, value) | uint64_t(bits >> 15) << 63);
  }
};

}  // namespace checker
