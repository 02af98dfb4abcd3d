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

// From one to eight bytes, and zeros in place of the others.
OPC_INLINE u64 load_word(const u8* from, int count) {
  if (u64 whole; count >= 8) return __builtin_memcpy(&whole, from, 8), whole;
  if (count < 4) return u64(from[0]) | u64(from[count / 2]) << count / 2 * 8 | u64(from[count - 1]) << (count - 1) * 8;
  u32 low, high;
  __builtin_memcpy(&low, from, 4), __builtin_memcpy(&high, from + count - 4, 4);
  return low | u64(high) << (count - 4) * 8;
}

// The parts meet in registers: a load from where several stores have just written would wait for them.
template <class V, int... Word> OPC_INLINE V load_words(const u8* from, int count, detail::LaneList<Word...>) {
  const vec<u64, sizeof...(Word)> words = {(count > 8 * Word ? load_word(from + 8 * Word, count - 8 * Word) : 0)...};
  V x;
  __builtin_memcpy(&x, &words, sizeof x);
  return x;
}

template <class V> OPC_INLINE V load(const element<V>* from, int count) {
  if constexpr (has_masked_move<V>) {
    V x;
    __asm__ volatile("vmaskmovps (%1), %2, %0" : "=x"(x) : "r"(from), "x"(move_mask<V>(count)) : "memory");
    return x;
  } else {
    return load_words<V>(reinterpret_cast<const u8*>(from), count * sizeof *from, detail::CountLanes<(sizeof(V) + 7) / 8>{});
  }
}

template <class V> OPC_INLINE void store(element<V>* to, V x, int count) {
  if constexpr (has_masked_move<V>) {
    __asm__ volatile("vmaskmovps %1, %2, (%0)" : : "r"(to), "x"(x), "x"(move_mask<V>(count)) : "memory");
  } else {
    // One move for each bit of the count.
    int done = 0;
    _Pragma("GCC unroll 8") for (int part = lanes<V>; part; part /= 2) {
      if (!(count & part)) continue;
      __builtin_memcpy(to + done, reinterpret_cast<const u8*>(&x) + done * sizeof *to, part * sizeof *to);
      done += part;
    }
  }
}

#endif

// The address may lie outside the buffer.
template <class T> OPC_INLINE void prefetch(const T* buffer, i64 at) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(buffer) + at * sizeof(T)));
}

// A row that one loop keeps for the next: on the stack unless it is long. `data` is null without memory.
template <class T, i64 capacity> struct Scratch {
  alignas(64) T local[capacity + !capacity];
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
