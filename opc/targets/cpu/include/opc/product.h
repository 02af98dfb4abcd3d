// A block of a matrix product, made of tiles whose sums stay in registers.
#pragma once

#include "shuffles.h"
#include "sizes.h"
#include "support.h"

#define OPC_UNROLLED _Pragma("GCC unroll 8")

namespace opc {
OPC_SUPPORT_NAMESPACE {

// Where a row of the left operand has its k-th factor.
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

// Walks through the next panel while this one is used, so that memory works all the time.
struct Prefetcher {
  uintptr_t next, step;
};

// Rows beyond `count` repeat the last one, and their results are not used.
template <class V, int Rows, int Vectors, int Width, class Depth>
__attribute__((noinline)) void tile(element<V>* result, const element<V>* left, const i64* rows, i64 count, Depth depth,
                                    i64 first, i64 last, const element<V>* right, i64 stride, Prefetcher ahead) {
  const element<V>* row[Rows];
  V sums[Rows][Vectors];
  OPC_UNROLLED for (int r = 0; r < Rows; ++r) {
    row[r] = left + rows[size_min(r, count - 1)];
    OPC_UNROLLED for (int v = 0; v < Vectors; ++v) sums[r][v] = V{};
  }
  _Pragma("GCC unroll 4") for (i64 k = first; k < last; ++k, right += stride, ahead.next += ahead.step) {
    __builtin_prefetch(reinterpret_cast<const void*>(ahead.next), 0, 2);
    V columns[Vectors];
    OPC_UNROLLED for (int v = 0; v < Vectors; ++v) columns[v] = load<V>(right + v * lanes<V>);
    const i64 at = depth[k];
    OPC_UNROLLED for (int r = 0; r < Rows; ++r) {
      const V factor = splat<V>(row[r][at]);
      OPC_UNROLLED for (int v = 0; v < Vectors; ++v) sums[r][v] = fma(factor, columns[v], sums[r][v]);
    }
  }
  OPC_UNROLLED for (int r = 0; r < Rows; ++r) {
    OPC_UNROLLED for (int v = 0; v < Vectors; ++v) {
      element<V>* const place = result + r * Width + v * lanes<V>;
      store(place, first ? load<V>(place) + sums[r][v] : sums[r][v]);
    }
  }
}

// One panel for all rows. Seven or eight rows go as two tiles of four, since a lower tile waits on latency.
template <class V, int Vectors, int Width, class Depth>
void panel(element<V>* result, const element<V>* left, const i64* rows, i64 count, i64 columns, Depth depth, i64 first,
           i64 last, const element<V>* right, i64 stride, Prefetcher ahead) {
  if constexpr (Vectors > 1) {
    if (columns <= (Vectors - 1) * lanes<V>) {
      return panel<V, Vectors - 1, Width>(result, left, rows, count, columns, depth, first, last, right, stride, ahead);
    }
  }
  for (i64 r = 0; r < count; ahead.next += ahead.step * (last - first)) {
    const i64 left_over = count - r;
    const int height = left_over == 1 ? 1 : left_over <= 4 || left_over == 7 || left_over == 8 ? 4 : 6;
    const auto run = height == 6   ? tile<V, 6, Vectors, Width, Depth>
                     : height == 4 ? tile<V, 4, Vectors, Width, Depth>
                                   : tile<V, 1, Vectors, Width, Depth>;
    run(result + r * Width, left, rows + r, left_over, depth, first, last, right, stride, ahead);
    r += height;
  }
}

// result[r * Width + c] is the sum over k of left[rows[r] + depth[k]] times the right operand's element (k, c).
// It has room for a multiple of 6 rows, and the right operand for whole vectors.
template <class V, int Vectors, int Width, class Depth>
void product(element<V>* result, const element<V>* left, const i64* rows, i64 count, Depth depth, i64 length,
             Panels<element<V>> right, i64 columns) {
  // So many steps of a panel stay in the nearest cache. Summing them apart also bounds the rounding error.
  constexpr i64 most_steps = 384, panel_width = Vectors * lanes<V>;
  const i64 runs = size_max((length + most_steps - 1) / most_steps, 1), steps = (length + runs - 1) / runs;
  const i64 tiles = (count + 5) / 6, panels = (columns + panel_width - 1) / panel_width;
  const uintptr_t step = (panel_width * sizeof(element<V>) + tiles - 1) / tiles;
  for (i64 run = 0; run < runs; ++run) {
    const i64 first = run * steps, last = size_min(first + steps, length);
    for (i64 p = 0; p < panels; ++p) {
      const i64 at = p * right.panel_stride + first * right.stride;
      const i64 next = p + 1 < panels   ? at + right.panel_stride
                       : run + 1 < runs ? last * right.stride
                                        : panels * right.panel_stride;
      const Prefetcher ahead{reinterpret_cast<uintptr_t>(right.data) + next * sizeof(element<V>), step};
      panel<V, Vectors, Width>(result + p * panel_width, left, rows, count, columns - p * panel_width, depth, first, last,
                               right.data + at, right.stride, ahead);
    }
  }
}

// One panel: to[k * width + c] is from[k * depth_stride + c * column_stride], or 0 from column `columns` on.
// One of the strides is 1.
template <class V>
void pack(element<V>* to, const element<V>* from, i64 width, i64 depth, i64 columns, i64 depth_stride, i64 column_stride) {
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

#ifdef OPC_LINKS_SUPPORT
using Floats = vec<f32, detail::widest_register / sizeof(f32)>;
#define OPC_PRODUCT(Vectors, Depth) \
  template void product<Floats, Vectors, 64, Depth>(f32*, const f32*, const i64*, i64, Depth, i64, Panels<f32>, i64)
// A panel is as wide as the registers allow, or narrower.
#if defined(__AVX512F__) || defined(__aarch64__)
#define OPC_PRODUCTS(linkage, Depth) \
  linkage OPC_PRODUCT(1, Depth); linkage OPC_PRODUCT(2, Depth); linkage OPC_PRODUCT(3, Depth); linkage OPC_PRODUCT(4, Depth)
#else
#define OPC_PRODUCTS(linkage, Depth) linkage OPC_PRODUCT(1, Depth); linkage OPC_PRODUCT(2, Depth)
#endif
extern template void pack<Floats>(f32*, const f32*, i64, i64, i64, i64, i64);
OPC_PRODUCTS(extern, Strided);
OPC_PRODUCTS(extern, Tabled);
#endif

}
}  // namespace opc
