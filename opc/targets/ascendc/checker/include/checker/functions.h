// The high-level math functions of one operand, which the kernel API, the host API and the runtime all list.
// Each has the least scratch for f16 and for f32, in repeats of 256 bytes, and its value at `x`.
#pragma once

#define CHECKER_FUNCTIONS(X)               \
  X(Tanh, 4, 1, coarse::tanh(x))           \
  X(Erf, 8, 3, std::erf(x))                \
  X(Erfc, 16, 7, std::erfc(x))             \
  X(Sin, 8, 3, std::sin(x))                \
  X(Cos, 8, 3, std::cos(x))                \
  X(Tan, 10, 4, std::tan(x))               \
  X(Asin, 6, 2, std::asin(x))              \
  X(Acos, 6, 2, std::acos(x))              \
  X(Atan, 12, 5, coarse::atan(x))          \
  X(Sinh, 4, 1, std::sinh(x))              \
  X(Cosh, 6, 2, std::cosh(x))              \
  X(Asinh, 3, 3, std::asinh(x))            \
  X(Acosh, 2, 1, std::acosh(x))            \
  X(Atanh, 4, 1, std::atanh(x))            \
  X(Floor, 2, 0, std::floor(x))            \
  X(Ceil, 2, 1, std::ceil(x))              \
  X(Round, 1, 0, std::nearbyint(x))        \
  X(Trunc, 2, 1, std::trunc(x))            \
  X(Frac, 4, 0, x - std::trunc(x))         \
  X(Sign, 3, 3, double((x > 0) - (x < 0))) \
  X(Log, 0, 0, std::log(x))                \
  X(Log2, 2, 0, std::log2(x))              \
  X(Log10, 0, 0, std::log10(x))            \
  X(Sigmoid, 1, 1, 1 / (1 + std::exp(-x))) \
  X(Silu, 0, 0, x / (1 + std::exp(-x)))    \
  X(Gelu, 3, 3, x / (1 + std::exp(-1.5957691216057308 * (x + 0.044715 * x * x * x))))
