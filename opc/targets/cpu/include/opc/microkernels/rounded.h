// Products of activations that are rounded to 8 bits with the 4-bit codes of narrow.h, in integers.
#pragma once

#include "blocks.h"
#include "dots.h"

namespace opc {
OPC_SUPPORT_NAMESPACE {
namespace rounded {

// A chunk of a row is eight words of signed bytes, the scale that they share, and their sum times that scale.
constexpr int chunk_steps = 32, scale_word = 8, sum_word = 9, chunk_words = 10;

template <int Lanes> void round_row(i32* to, const f32* from, i64 length) {
  using V = vec<f32, Lanes>;
  constexpr int count = chunk_steps / Lanes;
  for (i64 first = 0; first < length; first += chunk_steps, to += chunk_words) {
    V parts[count], largest{}, sum{};
    OPC_UNROLLED for (int v = 0; v < count; ++v) {
      const i64 start = size_min(first + v * Lanes, length);
      parts[v] = start + Lanes <= length ? load<V>(from + start) : load<V>(from + start, length - start);
      largest = maximum(largest, V(signed_like<V>(parts[v]) & INT32_MAX));
    }
    const f32 scale = maximum(combine_lanes(largest, [](auto a, auto b) { return maximum(a, b); }) / 127, 0x1p-126f);
    OPC_UNROLLED for (int v = 0; v < count; ++v) {
      // The sum rounds to a whole number, which its last bits hold.
      const V shifted = parts[v] * (1 / scale) + 0x1.8p23f;
      sum += shifted - 0x1.8p23f;
      store(reinterpret_cast<i8*>(to) + v * Lanes, resize<i8>(signed_like<V>(shifted)));
    }
    to[scale_word] = bit_cast<i32>(scale);
    to[sum_word] = bit_cast<i32>(scale * combine_lanes(sum, [](auto a, auto b) { return a + b; }));
  }
}

struct Panel {
  const i32* codes;
  const f32 *scales, *zeros;
  i64 chunks, block_chunks, zero_stride;
};

template <int Lanes, int Rows, int Vectors>
__attribute__((noinline)) void tile(f32* result, const i32* left, i64 count, Panel panel, Prefetcher ahead) {
  using V = vec<i32, Lanes>;
  using F = vec<f32, Lanes>;
  constexpr int width = Lanes * Vectors;
  const i32* row[Rows];
  F totals[Rows][Vectors] = {};
  OPC_UNROLLED for (int r = 0; r < Rows; ++r) row[r] = left + size_min(r, count - 1) * panel.chunks * chunk_words;
  for (i64 at = 0, in_block = 0; at < panel.chunks * chunk_words; at += chunk_words) {
    // Sixteen products of at most 15 * 127 fit a short sum.
    V sums[Rows][Vectors];
    prefetch(panel.scales, 16 * width);
    OPC_UNROLLED for (int word = 0; word < 8; ++word) {
      if (word % 2) ahead.advance();
      V codes[Vectors];
      OPC_UNROLLED for (int v = 0; v < Vectors; ++v) {
        codes[v] = V(unsigned_like<V>(load<V>(panel.codes + word / 2 * width + v * Lanes)) >> (word % 2 * 4)) & 0x0f0f0f0f;
      }
      OPC_UNROLLED for (int r = 0; r < Rows; ++r) {
        if constexpr (Rows > 1) OPC_IN_ORDER();
        const V factor = splat<V>(row[r][at + word]);
        OPC_UNROLLED for (int v = 0; v < Vectors; ++v) {
          sums[r][v] = word ? dots::add_short(sums[r][v], codes[v], factor) : dots::short_sum(codes[v], factor);
        }
      }
    }
    OPC_UNROLLED for (int r = 0; r < Rows; ++r) {
      OPC_IN_ORDER();
      const F scale = F(splat<V>(row[r][at + scale_word])), sum = F(splat<V>(row[r][at + sum_word]));
      OPC_UNROLLED for (int v = 0; v < Vectors; ++v) {
        const F dot = fma(-load<F>(panel.zeros + v * Lanes), sum, convert<F>(dots::widened(sums[r][v])) * scale);
        totals[r][v] = fma(dot, load<F>(panel.scales + v * Lanes), totals[r][v]);
      }
    }
    panel.codes += 4 * width;
    if (++in_block == panel.block_chunks) in_block = 0, panel.scales += width, panel.zeros += panel.zero_stride;
  }
  OPC_UNROLLED for (int r = 0; r < Rows; ++r) {
    OPC_UNROLLED for (int v = 0; v < Vectors; ++v) store(result + r * block_width<f32> + v * Lanes, totals[r][v]);
  }
}

template <int Lanes, int Vectors, int Rows>
void product(f32* result, const i32* left, const i32* right, const f32* scales, const f32* zeros, i64 count, i64 columns,
             i64 length, i64 blocks, i64 block_words, i64 zero_stride) {
  constexpr int width = Lanes * Vectors;
  const i64 tiles = (count + Rows - 1) / Rows, words = blocks * block_words * width;
  Panel panel{right, scales, zeros, (length + chunk_steps - 1) / chunk_steps, block_words / 4, zero_stride};
  for (i64 c = 0; c < columns; c += width) {
    Prefetcher ahead(panel.codes, tiles > 1 ? words * sizeof(i32) : 4096, (width * sizeof(i32) + tiles - 1) / tiles);
    for (i64 r = 0; r < count; r += Rows, ahead.next += ahead.step * 4 * panel.chunks) {
      const auto run = count - r == 1 ? tile<Lanes, 1, Vectors> : tile<Lanes, Rows, Vectors>;
      run(result + r * block_width<f32> + c, left + r * panel.chunks * chunk_words, count - r, panel, ahead);
    }
    panel.codes += words, panel.scales += blocks * width, panel.zeros += blocks * zero_stride;
  }
}

}  // namespace rounded
}
}  // namespace opc
