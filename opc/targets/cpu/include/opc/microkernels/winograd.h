// 3x3 convolutions of stride 1 by Winograd's F(4x4, 3x3): a tile of 16 results takes 36 multiplications, not 144.
#pragma once

#include "floats.h"

namespace opc {
OPC_SUPPORT_NAMESPACE {
namespace winograd {

// The polynomials are evaluated at 0, at plus and minus these, and at infinity. They round less than 1 and 2 do.
constexpr f32 a = 0.625f, b = 1.5f, aa = a * a, bb = b * b;
constexpr int points = 36, most_tiles = 24, width = block_width<f32>;
// A point's results for all tiles. The extra line keeps the planes in different sets of the cache.
constexpr int plane = most_tiles * width + 16;

inline void spread_weights(f64* to, i64 step, f64 g0, f64 g1, f64 g2) {
  const f64 by_a = 1 / (2.0 * aa * (aa - bb)), by_b = 1 / (2.0 * bb * (bb - aa));
  to[0] = g0 / (aa * bb), to[5 * step] = g2;
  to[step] = (g0 + a * g1 + aa * g2) * by_a, to[2 * step] = (g0 - a * g1 + aa * g2) * by_a;
  to[3 * step] = (g0 + b * g1 + bb * g2) * by_b, to[4 * step] = (g0 - b * g1 + bb * g2) * by_b;
}

template <class V> OPC_INLINE V scaled_sum(f32 factor, V x, V y) { return fma(splat<V>(factor), x, y); }

template <class V> OPC_INLINE void spread(V (&d)[6]) {
  const V even_a = scaled_sum(-bb, d[2], d[4]), odd_a = scaled_sum(-bb, d[1], d[3]);
  const V even_b = scaled_sum(-aa, d[2], d[4]), odd_b = scaled_sum(-aa, d[1], d[3]);
  d[0] = scaled_sum(aa * bb, d[0], scaled_sum(-aa - bb, d[2], d[4]));
  d[5] = scaled_sum(aa * bb, d[1], scaled_sum(-aa - bb, d[3], d[5]));
  d[1] = scaled_sum(a, odd_a, even_a), d[2] = scaled_sum(-a, odd_a, even_a);
  d[3] = scaled_sum(b, odd_b, even_b), d[4] = scaled_sum(-b, odd_b, even_b);
}

// Leaves four results.
template <class V> OPC_INLINE void collect(V (&m)[6]) {
  const V even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
  m[0] += even_a + even_b;
  m[1] = scaled_sum(a, odd_a, odd_b * b);
  m[2] = scaled_sum(aa, even_a, even_b * bb);
  m[3] = scaled_sum(a * aa, odd_a, scaled_sum(b * bb, odd_b, m[5]));
}

// `Transform` down the columns of a square of 6, then along the `Side` rows that it leaves.
template <class V, int Side, void Transform(V (&)[6]), class Read, class Write> OPC_INLINE void square(Read read, Write write) {
  V rows[Side][6];
  for (int j = 0; j < 6; ++j) {
    V column[6];
    OPC_UNROLLED for (int i = 0; i < 6; ++i) column[i] = read(i, j);
    Transform(column);
    OPC_UNROLLED for (int i = 0; i < Side; ++i) rows[i][j] = column[i];
  }
  for (int i = 0; i < Side; ++i) {
    V row[6];
    OPC_UNROLLED for (int j = 0; j < 6; ++j) row[j] = rows[i][j];
    Transform(row);
    OPC_UNROLLED for (int j = 0; j < Side; ++j) write(i * Side + j, row[j]);
  }
}

// One block of columns. Each point has panels of `Panel` columns, whose depth is the channels.
template <int Panel>
void pack(f32* to, const f32* from, i64 columns, i64 channels, i64 row_stride, i64 place_stride, i64 channel_stride,
          i64 column_stride) {
  const i64 padded = (columns + Panel - 1) / Panel * Panel;
  for (i64 first = 0; first < padded; first += Panel) {
    for (i64 k = 0; k < channels; ++k) {
      f32 lines[points][Panel] = {};
      for (i64 c = 0; c < size_min(columns - first, Panel); ++c) {
        f64 half[18], whole[points];
        for (int j = 0; j < 3; ++j) {
          const f32* const g = from + (first + c) * column_stride + k * channel_stride + j * place_stride;
          spread_weights(half + j, 3, g[0], g[row_stride], g[2 * row_stride]);
        }
        for (int i = 0; i < 6; ++i) spread_weights(whole + 6 * i, 1, half[3 * i], half[3 * i + 1], half[3 * i + 2]);
        for (int p = 0; p < points; ++p) lines[p][c] = f32(whole[p]);
      }
      for (int p = 0; p < points; ++p) __builtin_memcpy(to + (p * padded + first) * channels + k * Panel, lines[p], sizeof lines[p]);
    }
  }
}

// Where a tile's input starts, and how many rows and places of results it has.
struct Tile {
  i64 at, rows, places;
};

// Result (i, j) of tile t goes to result[(4 * i + j) * plane + t * width]. After the 36 planes, `result` has room for
// as many of `most_tiles * channels + 16`. The images have `height` by `breadth` results, and adjacent channels.
template <int Lanes, int Vectors>
void product(f32* result, const f32* left, const f32* right, const f32* weights, i64 count, i64 columns, i64 first_tile,
             i64 height, i64 breadth, i64 channels, i64 image_stride, i64 row_stride, i64 place_stride, i64 weight_row_stride,
             i64 weight_place_stride, i64 weight_channel_stride, i64 weight_column_stride) {
  using V = vec<f32, Lanes>;
  constexpr int panel = Lanes * Vectors;
  const i64 down = (height + 3) / 4, across = (breadth + 3) / 4, inputs_plane = most_tiles * channels + 16;
  f32* const inputs = result + points * plane;
  Tile tiles[most_tiles];
  i64 rows[most_tiles];
  for (i64 t = 0; t < count; ++t) {
    const i64 number = first_tile + t, row = number / across % down * 4, place = number % across * 4;
    const Tile tile = tiles[t] = {number / across / down * image_stride + row * row_stride + place * place_stride,
                                  size_min(height - row, 4), size_min(breadth - place, 4)};
    rows[t] = t * channels;
    for (i64 next = 0; next < channels; next += Lanes) {
      const i64 k = size_min(next, channels - Lanes);
      const f32* const from = left + tile.at + k;
      const auto read = [=](int i, int j) OPC_INLINED {
        return i < tile.rows + 2 && j < tile.places + 2 ? load<V>(from + i * row_stride + j * place_stride) : V{};
      };
      square<V, 6, spread<V>>(read, [=](int p, V x) OPC_INLINED { store(inputs + p * inputs_plane + t * channels + k, x); });
    }
  }
  const i64 padded = (columns + panel - 1) / panel * panel;
  for (int p = 0; p < points; ++p) {
    floats::block<V, Vectors>(result + p * plane, inputs + p * inputs_plane, rows, count, floats::Adjacent{}, channels,
                              {right + p * padded * channels, panel, channels * panel}, columns);
  }
  V unless_finite{};
  for (i64 t = 0; t < count; ++t) {
    for (i64 c = 0; c < columns; c += Lanes) {
      f32* const own = result + t * width + c;
      square<V, 4, collect<V>>([=](int i, int j) OPC_INLINED { return load<V>(own + (6 * i + j) * plane); },
                               [&](int p, V y) OPC_INLINED { store(own + p * plane, y), unless_finite += y - y; });
    }
  }
  if (all_lanes(unless_finite == 0)) return;
  // The transforms would spread an infinity or a NaN over its tile, and may overflow where the plain sums do not.
  for (i64 c = 0; c < columns; c += panel) {
    for (int tap = 0; tap < 9; ++tap) {
      const f32* const from = weights + tap / 3 * weight_row_stride + tap % 3 * weight_place_stride + c * weight_column_stride;
      for (i64 n = 0; n < channels * panel; ++n) {
        inputs[n] = c + n % panel < columns ? from[n / panel * weight_channel_stride + n % panel * weight_column_stride] : 0;
      }
      // The steps count on from tap to tap, so that their sums add up.
      const f32* const shifted = left + (tap / 3 * row_stride + tap % 3 * place_stride - tap * channels);
      for (int p = 0; p < 16; ++p) {
        for (i64 t = 0; t < count; ++t) {
          const Tile tile = tiles[t];
          rows[t] = tile.at + size_min(p / 4, tile.rows - 1) * row_stride + size_min(p % 4, tile.places - 1) * place_stride;
        }
        floats::panel<V, Vectors>(result + p * plane + c, shifted, rows, count, columns - c, floats::Adjacent{}, tap * channels,
                                  (tap + 1) * channels, inputs, panel, Prefetcher(inputs, 0, 0));
      }
    }
  }
}

}  // namespace winograd
}
}  // namespace opc
