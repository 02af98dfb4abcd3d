// Loads and stores. None touches a byte beyond the `count` elements that it is given.
#pragma once

#include <stdlib.h>

#include "elementwise.h"

namespace opc {

template <class V> OPC_INLINE V load(const element<V>* from) {
  V x;
  __builtin_memcpy(&x, from, sizeof x);
  return x;
}

template <class V> OPC_INLINE void store(element<V>* to, V x) { __builtin_memcpy(to, &x, sizeof x); }

// How many lanes of a vector are left before the end of a loop.
OPC_INLINE int lanes_left(i64 remaining, int most) { return remaining < most ? int(remaining) : most; }

// The masked moves are volatile: otherwise g++ lifts a load above the store that it depends on.
#if defined(__AVX512BW__) && defined(__AVX512VL__)

template <class V> OPC_INLINE u64 first_bytes(int count) {
  return __builtin_ia32_bzhi_di(~u64(0), count * sizeof(element<V>));
}

template <class V> OPC_INLINE V load(const element<V>* from, int count) {
  decltype(detail::to_register(V{})) x;
  __asm__ volatile("vmovdqu8 (%1), %0%{%2%}%{z%}" : "=v"(x) : "r"(from), "Yk"(first_bytes<V>(count)) : "memory");
  return detail::from_register<V>(x);
}

template <class V> OPC_INLINE void store(element<V>* to, V x, int count) {
  auto whole = detail::to_register(x);
  __asm__ volatile("vmovdqu8 %1, (%0)%{%2%}" : : "r"(to), "v"(whole), "Yk"(first_bytes<V>(count)) : "memory");
}

#else

#if defined(__AVX__)
template <class V> constexpr bool has_masked_move = sizeof(element<V>) >= 4 && sizeof(V) >= 16;
#else
template <class V> constexpr bool has_masked_move = false;
#endif

template <class V> OPC_INLINE signed_like<V> move_mask(int count) {
  return first_lanes(count, splat<signed_like<V>>(-1), signed_like<V>{});
}

template <class V> OPC_INLINE V load(const element<V>* from, int count) {
  V x{};
  if constexpr (has_masked_move<V>) {
    __asm__ volatile("vmaskmovps (%1), %2, %0" : "=x"(x) : "r"(from), "x"(move_mask<V>(count)) : "memory");
  } else {
    for (int lane = 0; lane < count; ++lane) x[lane] = from[lane];
  }
  return x;
}

template <class V> OPC_INLINE void store(element<V>* to, V x, int count) {
  for (int lane = 0; lane < count; ++lane) to[lane] = x[lane];
}

#endif

template <class V, int... Lane> OPC_INLINE V every(const element<V>* from, i64 stride, detail::LaneList<Lane...>) {
  return V{from[Lane * stride]...};
}

template <class V, int... Lane> OPC_INLINE V reversed(V x, detail::LaneList<Lane...>) {
  return __builtin_shufflevector(x, x, (lanes<V> - 1 - Lane)...);
}

// Takes from `part`, which starts at element `Start`, the lanes of a load at `Stride` that lie in it.
template <int Stride, int Start, class V, int... Lane> OPC_INLINE V pick(V sofar, V part, detail::LaneList<Lane...>) {
  constexpr int N = lanes<V>;
  return __builtin_shufflevector(sofar, part, (unsigned(Lane * Stride - Start) < N ? N + Lane * Stride - Start : Lane)...);
}

// Whole vectors and shuffles. The last vector is moved back, so that it ends on the last element.
template <class V, int Stride, int Start = 0> OPC_INLINE V load_spaced(const element<V>* from, V sofar = V{}) {
  constexpr int N = lanes<V>, last = (N - 1) * Stride + 1 - N, at = Start < last ? Start : last;
  sofar = pick<Stride, at>(sofar, load<V>(from + at), detail::CountLanes<N>{});
  if constexpr (at == last) return sofar;
  else return load_spaced<V, Stride, Start + N>(from, sofar);
}

template <class V> OPC_INLINE V load_strided(const element<V>* from, i64 stride) {
  constexpr detail::CountLanes<lanes<V>> all{};
  if (stride == 1) return load<V>(from);
  if (stride == 0) return splat<V>(*from);
  if (stride == -1) return reversed(load<V>(from - (lanes<V> - 1)), all);
  return every<V>(from, stride, all);
}

template <class V> OPC_INLINE V load_strided(const element<V>* from, i64 stride, int count) {
  if (stride == 1) return load<V>(from, count);
  return tabulate<V>(count, [&](int lane) { return from[lane * stride]; });
}

template <class V> OPC_INLINE void store_strided(element<V>* to, i64 stride, V x, int count = lanes<V>) {
  if (stride == 1) return store(to, x, count);
  for (int lane = 0; lane < count; ++lane) to[lane * stride] = x[lane];
}

template <int Half, class V, int... Lane> OPC_INLINE V interleave(V a, V b, detail::LaneList<Lane...>) {
  return __builtin_shufflevector(a, b, (Half * lanes<V> / 2 + Lane / 2 + Lane % 2 * lanes<V>)...);
}

// A square block, of which `columns[k]` is what `load_strided(from + k, stride)` would give.
template <class V> OPC_INLINE void load_transposed(V* columns, const element<V>* from, i64 stride) {
  constexpr int N = lanes<V>;
  _Pragma("GCC unroll 64") for (int k = 0; k < N; ++k) columns[k] = load<V>(from + k * stride);
  _Pragma("GCC unroll 6") for (int round = 0; round < __builtin_ctz(N); ++round) {
    V mixed[N];
    _Pragma("GCC unroll 32") for (int k = 0; k < N / 2; ++k) {
      mixed[2 * k] = interleave<0>(columns[k], columns[k + N / 2], detail::CountLanes<N>{});
      mixed[2 * k + 1] = interleave<1>(columns[k], columns[k + N / 2], detail::CountLanes<N>{});
    }
    _Pragma("GCC unroll 64") for (int k = 0; k < N; ++k) columns[k] = mixed[k];
  }
}

// A row that one loop keeps for the next: on the stack unless it is long. `data` is null without memory.
template <class T> struct Scratch {
  static constexpr i64 capacity = 16384 / sizeof(T);
  alignas(64) T local[capacity];
  T* data;

  explicit Scratch(i64 count) {
    void* block = local;
    if (count > capacity && posix_memalign(&block, 64, count * sizeof(T)) != 0) block = nullptr;
    data = static_cast<T*>(block);
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    if (data != local) free(data);
  }
};

}  // namespace opc
