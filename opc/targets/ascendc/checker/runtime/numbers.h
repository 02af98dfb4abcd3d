// Elements of any type, read as doubles and rounded back. A double holds each of them but the largest 64-bit
// integers, and is wide enough that rounding twice gives the nearest result of + - * / and the square root.
#pragma once

#include <cmath>
#include <cstring>
#include <initializer_list>

#include "checker/abi.h"

namespace checker {

enum Rounding { NONE, RINT, FLOOR, CEIL, ROUND, TRUNC, ODD };

using Types = uint32_t;

constexpr Types types(std::initializer_list<Type> list) {
  Types set = 0;
  for (Type type : list) set |= 1u << type;
  return set;
}

constexpr Types FLOATS = types({F16, F32}), ARITHMETIC = FLOATS | types({I16, I32});
constexpr Types BYTES = types({I8, U8}), SHORTS = types({I16, U16}),
                WORDS = SHORTS | FLOATS | types({I32, U32});

inline int size_of(Type type) {
  static constexpr int sizes[] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8, 1};
  return sizes[type];
}

inline const char* name_of(Type type) {
  static constexpr const char* names[] = {"bool",       "int8_t",   "uint8_t", "int16_t",  "uint16_t",
                                          "int32_t",    "uint32_t", "int64_t", "uint64_t", "half",
                                          "bfloat16_t", "float",    "double",  "this type"};
  return names[type];
}

inline bool is_float(Type type) { return type >= F16 && type <= F64; }
inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

template <class T>
T read_as(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

void load(Type, const void* from, double* to, int64_t count);
// Floats round to the nearest, and integers saturate.
void store(Type, const double* from, void* to, int64_t count);
// The value of `type` that `mode` takes `value` to.
double rounded(Type, double value, Rounding mode = RINT);
double rounded_to_integer(double value, Rounding mode);

inline double load(Type type, const void* from) {
  double value;
  load(type, from, &value, 1);
  return value;
}

inline double maximum(double a, double b) { return a > b || a != a ? a : b; }
inline double minimum(double a, double b) { return a < b || a != a ? a : b; }

}  // namespace checker
