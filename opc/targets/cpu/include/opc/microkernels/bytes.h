// Exact products of unsigned and signed bytes. A step of the depth is four adjacent bytes of the left operand.
#pragma once

#include "blocks.h"
#include "dots.h"

namespace opc {
OPC_SUPPORT_NAMESPACE {
namespace bytes {

// A panel is rows of `Width` words. Packing sorts its steps by the quickest way that cannot saturate for any left
// operand: two at a time in 16 bits, one at a time in 16 bits, or widened first.
template <int Width, class Word> struct Panel {
  Word* data;
  i64 steps;

  Word& paired_end() const { return data[0]; }
  Word& single_end() const { return data[1]; }
  Word* totals() const { return data + Width; }
  Word* order() const { return data + 2 * Width; }
  Word* weights(i64 step) const { return data + (2 + (steps + Width - 1) / Width + step) * Width; }
  i64 size() const { return weights(steps) - data; }
};

// Whether no bytes times these steps' weights can take a half of a lane beyond 16 bits.
template <int Count> bool are_short(const i32* weights, int steps) {
  using Halves = vec<i16, 8>;
  Halves beyond{};
  for (int first = 0; first < Count; first += 4) {
    Halves most{}, least{};
    for (int step = 0; step < steps; ++step) {
      const auto pairs = vec<u16, 8>(load<vec<i32, 4>>(weights + step * Count + first));
      const Halves parts[] = {Halves(pairs << 8) >> 8, Halves(pairs) >> 8};
      for (const Halves part : parts) most += maximum(part, Halves{}), least += minimum(part, Halves{});
    }
    beyond |= (most > 128) | (least < -128);
  }
  return all_lanes(beyond == 0);
}

// The depth is runs of `run` adjacent bytes. The last step of a run is moved back to end with it, and its weights
// are 0 where it overlaps the one before. Element (k, c) is from[offsets[k] + c * column_stride].
template <int Width>
void pack(i32* to, const i8* from, const i64* offsets, i64 runs, i64 run, i64 columns, i64 column_stride) {
  const i64 in_run = (run + 3) / 4;
  const Panel<Width, i32> panel{to, runs * in_run};
  u32 totals[Width] = {};
  __builtin_memset(to, 0, panel.size() * sizeof *to);
  for (i64 step = 0; step < panel.steps; ++step) {
    const i64 first = step % in_run * 4, start = size_max(size_min(first, run - 4), 0);
    i8* const weights = reinterpret_cast<i8*>(panel.weights(step));
    for (i64 k = first; k < size_min(first + 4, run); ++k) {
      const i8* const source = from + offsets[step / in_run * run + k];
      for (i64 c = 0; c < columns; ++c) totals[c] += u32(weights[4 * c + k - start] = source[c * column_stride]);
    }
  }
  __builtin_memcpy(panel.totals(), totals, sizeof totals);
  i32* const order = panel.order();
  i64 front = 0, back = panel.steps;
  for (i64 step = 0; step < panel.steps; ++step) {
    if (step + 1 < panel.steps && are_short<Width>(panel.weights(step), 2)) order[front] = step++, front += 2;
    else order[--back] = step;
  }
  panel.paired_end() = front;
  // The rest are in reverse, and memory is best read forwards.
  for (i64 a = back, b = panel.steps - 1; a < b; ++a, --b) {
    const i32 step = order[a];
    order[a] = order[b], order[b] = step;
  }
  for (i64 n = back; n < panel.steps; ++n) {
    if (const i32 step = order[n]; are_short<Width>(panel.weights(step), 1)) order[n] = order[front], order[front++] = step;
  }
  panel.single_end() = front;
}

template <class V> OPC_INLINE V four_bytes(const u8* from) {
  i32 word;
  __builtin_memcpy(&word, from, sizeof word);
  return splat<V>(word);
}

template <class V, int Rows, int Vectors, int Width>
__attribute__((noinline)) void tile(i32* result, const u8* left, const i64* rows, i64 count, const i64* offsets,
                                    Panel<Width, const i32> panel, Prefetcher ahead) {
  const u8* row[Rows];
  V sums[Rows][Vectors];
  OPC_UNROLLED for (int r = 0; r < Rows; ++r) {
    row[r] = left + rows[size_min(r, count - 1)];
    OPC_UNROLLED for (int v = 0; v < Vectors; ++v) {
      sums[r][v] = multiply(load<V>(panel.totals() + v * lanes<V>), splat<V>(dots::offset<V>));
    }
  }
  const i32* const weights = panel.weights(0);
  const auto add_step = [&](i64 step, auto add) OPC_INLINED {
    ahead.advance();
    V columns[Vectors];
    OPC_UNROLLED for (int v = 0; v < Vectors; ++v) columns[v] = load<V>(weights + step * Width + v * lanes<V>);
    const i64 at = offsets[step];
    OPC_UNROLLED for (int r = 0; r < Rows; ++r) {
      OPC_IN_ORDER();
      const V factor = four_bytes<V>(row[r] + at);
      OPC_UNROLLED for (int v = 0; v < Vectors; ++v) sums[r][v] = add(sums[r][v], factor, columns[v]);
    }
  };
  const auto exact = [](V sum, V a, V b) OPC_INLINED { return dots::exact(sum, a, b); };
  if constexpr (dots::has_pairs<V>) {
    const i32 *next = panel.order(), *const paired = next + panel.paired_end(), *const single = next + panel.single_end();
    for (; next < paired; next += 2) {
      ahead.advance(), ahead.advance();
      const i64 step = *next, at = offsets[step], later = offsets[step + 1];
      V columns[2][Vectors];
      OPC_UNROLLED for (int v = 0; v < 2 * Vectors; ++v) {
        columns[v / Vectors][v % Vectors] = load<V>(weights + (step + v / Vectors) * Width + v % Vectors * lanes<V>);
      }
      OPC_UNROLLED for (int r = 0; r < Rows; ++r) {
        OPC_IN_ORDER();
        V pairs[Vectors], factor = four_bytes<V>(row[r] + at);
        OPC_UNROLLED for (int v = 0; v < Vectors; ++v) pairs[v] = dots::short_sum(factor, columns[0][v]);
        OPC_IN_ORDER();
        factor = four_bytes<V>(row[r] + later);
        OPC_UNROLLED for (int v = 0; v < Vectors; ++v) {
          sums[r][v] = dots::add_widened(sums[r][v], dots::add_short(pairs[v], factor, columns[1][v]));
        }
      }
    }
    for (; next < single; ++next) {
      add_step(*next, [](V sum, V a, V b) OPC_INLINED { return dots::add_widened(sum, dots::short_sum(a, b)); });
    }
    for (; next < panel.order() + panel.steps; ++next) add_step(*next, exact);
  } else {
    _Pragma("GCC unroll 2") for (i64 step = 0; step < panel.steps; ++step) add_step(step, exact);
  }
  OPC_UNROLLED for (int r = 0; r < Rows; ++r) {
    OPC_UNROLLED for (int v = 0; v < Vectors; ++v) store(result + r * block_width<i32> + v * lanes<V>, sums[r][v]);
  }
}

// Step s of row r is at left + rows[r] + offsets[s].
template <int Lanes, int Vectors, int Rows>
void product(i32* result, const u8* left, const i32* right, const i64* rows, const i64* offsets, i64 count, i64 columns,
             i64 steps) {
  using V = vec<i32, Lanes>;
  constexpr int width = Lanes * Vectors;
  const i64 tiles = (count + Rows - 1) / Rows;
  Panel<width, const i32> panel{right, steps};
  for (i64 c = 0; c < columns; c += width, panel.data += panel.size()) {
    Prefetcher ahead(panel.data, panel.size() * sizeof(i32), (width * sizeof(i32) + tiles - 1) / tiles);
    for (i64 r = 0; r < count; r += Rows, ahead.next += ahead.step * steps) {
      const auto run = count - r == 1 ? tile<V, 1, Vectors, width> : tile<V, Rows, Vectors, width>;
      run(result + r * block_width<i32> + c, left, rows + r, count - r, offsets, panel, ahead);
    }
  }
}

}  // namespace bytes
}
}  // namespace opc
