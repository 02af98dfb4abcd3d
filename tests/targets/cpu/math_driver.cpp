// Usage: math_driver FUNCTION TYPE COUNT, where COUNT is a multiple of 16.
//
// Reads COUNT values of each operand from stdin. Writes COUNT results computed as scalars, then COUNT for
// each vector width up to a register.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opc/half.h"
#include "opc/math.h"

using namespace opc;

template <class V> static V read_lanes(const element<V>* values) {
  V x;
  memcpy(&x, values, sizeof x);
  return x;
}

template <class V, int Arity, class Function>
static void write_results(Function function, const element<V>* operands, long count) {
  for (const element<V>* at = operands; at < operands + count; at += lanes<V>) {
    auto result = [&] {
      V a = read_lanes<V>(at);
      if constexpr (Arity == 1) return function(a);
      else if constexpr (Arity == 2) return function(a, read_lanes<V>(at + count));
      else return function(a, read_lanes<V>(at + count), read_lanes<V>(at + 2 * count));
    }();
    fwrite(&result, sizeof result, 1, stdout);
  }
}

template <class T, int Arity, int Width = 1, class Function>
static void write_each_width(Function function, const T* operands, long count) {
  if constexpr (Width == 1) write_results<T, Arity>(function, operands, count);
  else write_results<vec<T, Width>, Arity>(function, operands, count);
  if constexpr (2 * Width * (same<T, f64> ? 8 : 4) <= detail::widest_register) {
    write_each_width<T, Arity, 2 * Width>(function, operands, count);
  }
}

template <class T, int Arity, class Function> static int run(Function function, long count) {
  T* operands = static_cast<T*>(calloc(Arity * count, sizeof(T)));
  bool complete = operands && fread(operands, sizeof(T) * Arity, count, stdin) == size_t(count);
  if (complete) write_each_width<T, Arity>(function, operands, count);
  else fprintf(stderr, "could not read %ld values of each operand\n", count);
  free(operands);
  return complete ? 0 : 1;
}

#define CASE(name, T, arity)                            \
  if (!strcmp(argv[1], #name) && !strcmp(argv[2], #T)) \
    return run<T, arity>([](auto... operands) { return opc::name(operands...); }, atol(argv[3]));
#define UNARY(name) CASE(name, f32, 1) CASE(name, f64, 1)
#define BINARY(name) CASE(name, f32, 2) CASE(name, f64, 2)

int main(int argc, char** argv) {
  if (argc == 4) {
    UNARY(sqrt) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(round) UNARY(abs) UNARY(cbrt)
    UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(log2) UNARY(log10) UNARY(erf) UNARY(erfc)
    UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
    UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
    BINARY(copysign) BINARY(fmod) BINARY(nextafter) BINARY(pow) BINARY(atan2)
    CASE(fma, f32, 3) CASE(fma, f64, 3)
    CASE(f16_to_f32, u16, 1) CASE(f32_to_f16, f32, 1) CASE(f64_to_f16, f64, 1)
    CASE(bf16_to_f32, u16, 1) CASE(f32_to_bf16, f32, 1)
  }
  fprintf(stderr, "usage: math_driver FUNCTION TYPE COUNT\n");
  return 2;
}
