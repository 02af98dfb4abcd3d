// Loads and stores of elements that are not adjacent. None touches a byte outside the span of its elements.
#pragma once

#include "memory.h"

namespace opc {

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
template <class V, int Stride, int Start = 0> OPC_INLINE V pick_each(const element<V>* from, V sofar = V{}) {
  constexpr int N = lanes<V>, last = (N - 1) * Stride + 1 - N, at = Start < last ? Start : last;
  sofar = pick<Stride, at>(sofar, load<V>(from + at), detail::CountLanes<N>{});
  if constexpr (at == last) return sofar;
  else return pick_each<V, Stride, Start + N>(from, sofar);
}

constexpr bool are_coprime(int a, int b) { return b == 0 ? a == 1 : are_coprime(b, a % b); }

// Loads that overlap by one element bring each wanted element into a lane of its own, so blends gather them.
template <class V, int Stride, int Part, int... Lane>
OPC_INLINE V blend_parts(const element<V>* from, detail::LaneList<Lane...> all) {
  constexpr int N = lanes<V>, start = Part * (N - 1);
  const V part = load<V>(from + start);
  if constexpr (Part == 0) {
    return part;
  } else {
    const V before = blend_parts<V, Stride, Part - 1>(from, all);
    return __builtin_shufflevector(before, part, ((start + Lane) % Stride == 0 ? N + Lane : Lane)...);
  }
}

template <class V, int Stride, int... Lane> OPC_INLINE V blend_then_permute(const element<V>* from, detail::LaneList<Lane...> all) {
  constexpr int last = lanes<V> - 1;
  const V mixed = blend_parts<V, Stride, Stride - 1>(from, all);
  return __builtin_shufflevector(mixed, mixed, (Lane == last ? last : Lane * Stride % last)...);
}

// For half a register of lanes, two whole registers hold them all.
template <class V, int Stride, int... Lane> OPC_INLINE V pick_from_two(const element<V>* from, detail::LaneList<Lane...>) {
  using Whole = vec<element<V>, 2 * lanes<V>>;
  constexpr int N = lanes<Whole>, second = (lanes<V> - 1) * Stride + 1 - N;
  const Whole picked = __builtin_shufflevector(load<Whole>(from), load<Whole>(from + second),
                                               (Lane * Stride < N ? Lane * Stride : N + Lane * Stride - second)..., (Lane * 0 - 1)...);
  return detail::low_half(picked);
}

template <class V, int Stride> OPC_INLINE V load_spaced(const element<V>* from) {
  if constexpr (sizeof(V) == 8 && lanes<V> >= 4 && (Stride == 3 || Stride == 4)) {
    return pick_from_two<V, Stride>(from, detail::CountLanes<lanes<V>>{});
  } else if constexpr (lanes<V> >= 8 && sizeof(element<V>) >= 4 && are_coprime(Stride, lanes<V> - 1)) {
    return blend_then_permute<V, Stride>(from, detail::CountLanes<lanes<V>>{});
  } else {
    return pick_each<V, Stride>(from);
  }
}

template <class V> OPC_INLINE V load_strided(const element<V>* from, i64 stride) {
  constexpr detail::CountLanes<lanes<V>> all{};
  if (stride == 1) return load<V>(from);
  if (stride == 0) return splat<V>(*from);
  if (stride == -1) return reversed(load<V>(from - (lanes<V> - 1)), all);
  return every<V>(from, stride, all);
}

// It serves only the ends of loops, where a copy for each use would cost more to compile than it saves.
template <class V> static __attribute__((noinline)) V load_lanes(const element<V>* from, i64 stride, int count) {
  return tabulate<V>(count, [&](int lane) { return from[lane * stride]; });
}

template <class V> OPC_INLINE V load_strided(const element<V>* from, i64 stride, int count) {
  return stride == 1 ? load<V>(from, count) : load_lanes<V>(from, stride, count);
}

template <class V> OPC_INLINE void store_strided(element<V>* to, i64 stride, V x, int count = lanes<V>) {
  if (stride == 1) return store(to, x, count);
  for (int lane = 0; lane < count; ++lane) to[lane * stride] = x[lane];
}

// Alternates the lanes of one half of `a` and `b`, within each group of `Group` lanes.
template <int Half, int Group, class V, int... Lane> OPC_INLINE V zip(V a, V b, detail::LaneList<Lane...>) {
  return __builtin_shufflevector(a, b, (Lane / Group * Group + Half * Group / 2 + Lane % Group / 2 + Lane % 2 * lanes<V>)...);
}

// The lane of component `part` that is written at `position` of some vector, when `count` is odd.
constexpr int lane_written_at(int position, int part, int count, int lanes) {
  int lane = 0;
  while ((lane * count + part) % lanes != position) ++lane;
  return lane;
}

template <int Count, int Part, class V, int... Lane> OPC_INLINE V to_positions(V x, detail::LaneList<Lane...>) {
  return __builtin_shufflevector(x, x, lane_written_at(Lane, Part, Count, lanes<V>)...);
}

template <int Count, int Vector, int Part, class V, int... Lane> OPC_INLINE V blend_components(const V* parts, detail::LaneList<Lane...> all) {
  if constexpr (Part == 0) {
    return parts[0];
  } else {
    constexpr int N = lanes<V>;
    const V before = blend_components<Count, Vector, Part - 1>(parts, all);
    return __builtin_shufflevector(before, parts[Part], ((Vector * N + Lane) % Count == Part ? N + Lane : Lane)...);
  }
}

// `result` holds lane 0 of each of the `parts`, which are `Step` apart, then lane 1 of each, and so on.
template <int Step, class V, int... K> OPC_INLINE void interleave(V* result, const V* parts, detail::LaneList<K...>) {
  constexpr int count = sizeof...(K), N = lanes<V>;
  constexpr detail::CountLanes<N> all{};
  if constexpr (count % 2) {
    const V placed[] = {to_positions<count, K>(parts[K * Step], all)...};
    ((result[K] = blend_components<count, K, count - 1>(placed, all)), ...);
  } else {
    V even[count / 2], odd[count / 2];
    interleave<2 * Step>(even, parts, detail::CountLanes<count / 2>{});
    interleave<2 * Step>(odd, parts + Step, detail::CountLanes<count / 2>{});
    ((result[K] = zip<K % 2, N>(even[K / 2], odd[K / 2], all)), ...);
  }
}

template <class V, class... Rest> OPC_INLINE void store_interleaved(element<V>* to, V first, Rest... rest) {
  constexpr int count = 1 + sizeof...(rest);
  const V parts[] = {first, rest...};
  V result[count];
  interleave<1>(result, parts, detail::CountLanes<count>{});
  _Pragma("GCC unroll 16") for (int k = 0; k < count; ++k) store(to + k * lanes<V>, result[k]);
}

// Pieces of `Group` lanes that are `stride` apart.
template <class V, int Group> OPC_INLINE V load_pieces(const element<V>* from, i64 stride) {
  if constexpr (lanes<V> == Group) {
    return load<V>(from);
  } else {
    using Half = vec<element<V>, lanes<V> / 2>;
    const Half low = load_pieces<Half, Group>(from, stride);
    const element<V>* const upper = from + lanes<Half> / Group * stride;
#if defined(__AVX2__) && !defined(__clang__)
    // g++ would clear the upper half first.
    if constexpr (sizeof(V) == 32) {
      V joined;
      __asm__("vinsertf128 $1, %2, %t1, %0" : "=x"(joined) : "x"(low), "xm"(load<Half>(upper)));
      return joined;
    }
#endif
    return detail::join_halves(low, load_pieces<Half, Group>(upper, stride));
  }
}

// Loops here would be unrolled again for each use, which is slow to compile.
template <int Rounds, class V, int... K> OPC_INLINE void zip_rounds(V* part, detail::LaneList<K...> all) {
  if constexpr (Rounds > 0) {
    constexpr int group = sizeof...(K);
    const V mixed[] = {zip<K % 2, group>(part[K / 2], part[K / 2 + group / 2], detail::CountLanes<lanes<V>>{})...};
    ((part[K] = mixed[K]), ...);
    zip_rounds<Rounds - 1>(part, all);
  }
}

template <int First, class V, int... K>
OPC_INLINE void load_columns(V* columns, const element<V>* from, i64 stride, detail::LaneList<K...> all) {
  constexpr int group = sizeof...(K);
  V part[] = {load_pieces<V, group>(from + K * stride + First, group * stride)...};
  zip_rounds<__builtin_ctz(group)>(part, all);
  ((columns[First + K] = part[K]), ...);
  if constexpr (First + group < lanes<V>) load_columns<First + group>(columns, from, stride, all);
}

// A square block, of which `columns[k]` is what `load_strided(from + k, stride)` would give. The loads move
// 16-byte pieces into place, so that the shuffles are the cheap ones within such a piece.
template <class V> OPC_INLINE void load_transposed(V* columns, const element<V>* from, i64 stride) {
  load_columns<0>(columns, from, stride, detail::CountLanes<(sizeof(V) > 16 ? 16 / sizeof(element<V>) : lanes<V>)>{});
}

}  // namespace opc
