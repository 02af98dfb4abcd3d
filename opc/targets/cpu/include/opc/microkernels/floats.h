// Products of floats, made of tiles whose sums stay in registers.
#pragma once

#include "blocks.h"

namespace opc {
OPC_SUPPORT_NAMESPACE {
namespace floats {

// The stack that a panel takes where it is put together just before its use.
constexpr int unpacked_bytes = 1 << 14;

// Where a row of the left operand has its k-th factor.
struct Adjacent {
  i64 operator[](i64 k) const { return k; }
};

struct Strided {
  i64 stride;
  i64 operator[](i64 k) const { return k * stride; }
};

struct Tabled {
  const i64* offsets;
  i64 operator[](i64 k) const { return offsets[k]; }
};

// The right operand: panels of columns, in which each k has a run of adjacent elements.
template <class T> struct Panels {
  const T* data;
  i64 stride, panel_stride;
};

// The sum keeps its register. With the instruction's other forms, g++ moves the sums about, and spills some.
template <class V> OPC_INLINE V add_product(V sum, V a, V b) {
#if defined(__FMA__)
  if constexpr (same<element<V>, f32> && sizeof(V) <= detail::widest_register) {
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
#endif
  return fma(a, b, sum);
}

template <class V, int Rows, int Vectors, class Depth>
OPC_INLINE void tile(element<V>* result, const element<V>* left, const i64* rows, i64 count, Depth depth, i64 first, i64 last,
                     const element<V>* right, i64 stride, Prefetcher& ahead) {
  const element<V>* row[Rows];
  V sums[Rows][Vectors] = {};
  find_rows(row, left, rows, count);
  const auto add_step = [&](i64 k) OPC_INLINED {
    V columns[Vectors];
    OPC_UNROLLED for (int v = 0; v < Vectors; ++v) columns[v] = load<V>(right + v * lanes<V>);
    const i64 at = depth[k];
    // Each step of a transposed operand has a line of its own, and later tiles need the one after it.
    if constexpr (same<Depth, Strided>) prefetch(row[Rows - 1], at + 64 / sizeof(element<V>));
    OPC_UNROLLED for (int r = 0; r < Rows; ++r) {
      OPC_IN_ORDER();
      const V factor = splat<V>(row[r][at]);
      OPC_UNROLLED for (int v = 0; v < Vectors; ++v) sums[r][v] = add_product(sums[r][v], factor, columns[v]);
    }
    right += stride;
    OPC_IN_ORDER();
  };
  constexpr int steps_to_a_request = sizeof(V) * Vectors > 64 ? 1 : 2;
  i64 k = first;
  for (; k + 4 <= last; k += 4) {
    OPC_UNROLLED for (int n = 0; n < 4; ++n) {
      if (n % steps_to_a_request == 0) ahead.advance(steps_to_a_request);
      add_step(k + n);
    }
  }
  for (; k < last; ++k) add_step(k);
  OPC_UNROLLED for (int r = 0; r < Rows; ++r) {
    OPC_UNROLLED for (int v = 0; v < Vectors; ++v) {
      element<V>* const place = result + r * block_width<element<V>> + v * lanes<V>;
      store(place, first ? load<V>(place) + sums[r][v] : sums[r][v]);
    }
  }
}

template <class V, int Rows, int Vectors, class Depth>
__attribute__((noinline)) void tiles(element<V>* result, const element<V>* left, const i64* rows, i64 count, Depth depth,
                                     i64 first, i64 last, const element<V>* right, i64 stride, Prefetcher ahead) {
  for (; count > 0; count -= Rows, rows += Rows, result += Rows * block_width<element<V>>) {
    tile<V, Rows, Vectors>(result, left, rows, count, depth, first, last, right, stride, ahead);
  }
}

// One panel for all rows. Seven or eight rows go as two tiles of four, since a lower tile waits on latency.
template <class V, int Vectors, class Depth>
__attribute__((noinline)) void panel(element<V>* result, const element<V>* left, const i64* rows, i64 count, i64 columns, Depth depth, i64 first,
           i64 last, const element<V>* right, i64 stride, Prefetcher ahead) {
  if constexpr (Vectors > 1) {
    if (columns <= (Vectors - 1) * lanes<V>) {
      return panel<V, Vectors - 1>(result, left, rows, count, columns, depth, first, last, right, stride, ahead);
    }
  }
  constexpr int in_lower_tiles[] = {0, 7, 8, 3, 4, 0};
  const i64 rest = size_min(in_lower_tiles[count % 6], count), most = count - rest;
  if (most) tiles<V, 6, Vectors>(result, left, rows, most, depth, first, last, right, stride, ahead);
  ahead.next += ahead.step * (last - first) * (most / 6);
  const auto run = rest == 1 ? tiles<V, 1, Vectors, Depth> : tiles<V, 4, Vectors, Depth>;
  if (rest) run(result + most * block_width<element<V>>, left, rows + most, rest, depth, first, last, right, stride, ahead);
}

// One row has too few sums in a panel to hide their latency, so all the panels of its block run side by side.
template <class V, int Vectors, class Depth>
void row(element<V>* result, const element<V>* left, Depth depth, i64 first, i64 last, Panels<element<V>> right) {
  constexpr int count = block_width<element<V>> / lanes<V>;
  V sums[count] = {};
  for (i64 k = first; k < last; ++k) {
    const V factor = splat<V>(left[depth[k]]);
    OPC_UNROLLED for (int v = 0; v < count; ++v) {
      const element<V>* const from = right.data + v / Vectors * right.panel_stride + k * right.stride + v % Vectors * lanes<V>;
      if (v * sizeof(V) % 64 == 0) prefetch(from, 16 * right.stride);
      sums[v] = fma(factor, load<V>(from), sums[v]);
    }
  }
  OPC_UNROLLED for (int v = 0; v < count; ++v) {
    store(result + v * lanes<V>, first ? load<V>(result + v * lanes<V>) + sums[v] : sums[v]);
  }
}

// Sums over k the products of left[rows[r] + depth[k]] and the right operand's element (k, c).
template <class V, int Vectors, class Depth>
void block(element<V>* result, const element<V>* left, const i64* rows, i64 count, Depth depth, i64 length,
           Panels<element<V>> right, i64 columns) {
  // So many steps of a panel stay in the nearest cache. Summing them apart also bounds the rounding error.
  constexpr i64 most_steps = 384, panel_width = Vectors * lanes<V>, bytes = sizeof(element<V>);
  const i64 runs = size_max((length + most_steps - 1) / most_steps, 1), steps = (length + runs - 1) / runs;
  const i64 passes = (count + 5) / 6, panels = (columns + panel_width - 1) / panel_width;
  for (i64 run = 0; run < runs; ++run) {
    const i64 first = run * steps, last = size_min(first + steps, length);
    if (count == 1 && columns == block_width<element<V>>) {
      row<V, Vectors>(result, left + rows[0], depth, first, last, right);
      continue;
    }
    for (i64 p = 0; p < panels; ++p) {
      const i64 at = p * right.panel_stride + first * right.stride;
      const i64 next = p + 1 < panels   ? at + right.panel_stride
                       : run + 1 < runs ? last * right.stride
                                        : panels * right.panel_stride;
      const Prefetcher ahead(right.data, next * bytes, (panel_width * bytes + passes - 1) / passes);
      panel<V, Vectors>(result + p * panel_width, left, rows, count, columns - p * panel_width, depth, first, last,
                        right.data + at, right.stride, ahead);
    }
  }
}

template <class T, int Lanes, int Vectors>
void product(T* result, const T* left, const T* right, const i64* rows, i64 count, i64 columns, i64 length, i64 stride,
             i64 panel_stride) {
  block<vec<T, Lanes>, Vectors>(result, left, rows, count, Adjacent{}, length, {right, stride, panel_stride}, columns);
}

template <class T, int Lanes, int Vectors>
void strided_product(T* result, const T* left, const T* right, const i64* rows, i64 count, i64 columns, i64 length,
                     i64 stride, i64 panel_stride, i64 left_stride) {
  block<vec<T, Lanes>, Vectors>(result, left, rows, count, Strided{left_stride}, length, {right, stride, panel_stride}, columns);
}

template <class T, int Lanes, int Vectors>
void tabled_product(T* result, const T* left, const T* right, const i64* rows, const i64* offsets, i64 count, i64 columns,
                    i64 length, i64 stride, i64 panel_stride) {
  block<vec<T, Lanes>, Vectors>(result, left, rows, count, Tabled{offsets}, length, {right, stride, panel_stride}, columns);
}

// One panel: to[k * width + c] is from[offsets[k] + c * column_stride], or 0 from column `columns` on.
template <class T> void gather(T* to, const T* from, const i64* offsets, i64 width, i64 depth, i64 columns, i64 column_stride) {
  for (i64 k = 0; k < depth; ++k) {
    for (i64 c = 0; c < width; ++c) to[k * width + c] = c < columns ? from[offsets[k] + c * column_stride] : T(0);
  }
}

// The same, where the depth has a stride. One of the two strides is 1.
template <class T, int Lanes>
void pack(T* to, const T* from, i64 width, i64 depth, i64 columns, i64 depth_stride, i64 column_stride) {
  using V = vec<T, Lanes>;
  constexpr int N = lanes<V>;
  if (column_stride == 1) {
    for (i64 k = 0; k < depth; ++k, to += width) {
      const element<V>* const row = from + k * depth_stride;
      i64 c = 0;
      for (; c + N <= columns; c += N) store(to + c, load<V>(row + c));
      for (; c < width; c += N) store(to + c, c < columns ? load<V>(row + c, columns - c) : V{});
    }
    return;
  }
  // Square blocks, of which two use up a cache line.
  constexpr int side = (sizeof(V) < 32 ? sizeof(V) : 32) / sizeof(element<V>);
  using Row = vec<element<V>, side>;
  const i64 whole = depth < side ? 0 : columns / side * side;
  for (i64 first = 0; first < depth; first += 2 * side) {
    const i64 last = size_min(first + 2 * side, depth);
    for (i64 c = 0; c < whole; c += side) {
      for (i64 k = first; k < last; k += side) {
        const i64 start = size_min(k, depth - side);
        Row block[side];
        load_transposed(block, from + c * column_stride + start, column_stride);
        OPC_UNROLLED for (int j = 0; j < side; ++j) store(to + (start + j) * width + c, block[j]);
      }
    }
    for (i64 k = first; k < last && whole < width; ++k) {
      for (i64 c = whole; c < width; c += side) store(to + k * width + c, Row{});
      for (i64 c = whole; c < columns; ++c) to[k * width + c] = from[c * column_stride + k];
    }
  }
}

// With no packed copy of the right operand, for blocks that use it once. One of its two strides is 1.
template <class T, int Lanes, int Vectors>
void direct_product(T* result, const T* left, const T* right, const i64* rows, i64 count, i64 columns, i64 length,
                    i64 depth_stride, i64 column_stride) {
  using V = vec<T, Lanes>;
  constexpr int width = Lanes * Vectors, line = 64 / sizeof(T), most_steps = unpacked_bytes / sizeof(T) / width;
  alignas(64) T steps[most_steps * width];
  for (i64 first = 0; first < size_max(length, 1); first += most_steps) {
    const i64 last = size_min(first + most_steps, length);
    for (i64 c = 0; c < columns; c += width) {
      const T* const from = right + first * depth_stride + c * column_stride;
      const i64 own = size_min(columns - c, width);
      if (column_stride == 1 && own % Lanes == 0) {
        const i64 next = c + width < columns ? width : most_steps * depth_stride - c;
        panel<V, Vectors>(result + c, left, rows, count, own, Adjacent{}, first, last, from, depth_stride,
                          Prefetcher(from, next * sizeof(T), depth_stride * sizeof(T)));
        continue;
      }
      for (int next = width; next < 2 * width && depth_stride == 1; ++next) {
        for (i64 k = 0; k < last - first; k += line) prefetch(from, next * column_stride + k);
      }
      pack<T, Lanes>(steps, from, width, last - first, own, depth_stride, column_stride);
      panel<V, Vectors>(result + c, left, rows, count, own, Adjacent{}, first, last, steps, width, Prefetcher(steps, 0, 0));
    }
  }
}

}  // namespace floats
}
}  // namespace opc
