// Products of floats with weights that stay narrow in memory. A few steps of a panel at a time are unpacked into the
// nearest cache.
#pragma once

#include "floats.h"

namespace opc {
OPC_SUPPORT_NAMESPACE {
namespace narrow {

constexpr int prefetched_bytes = 2048;

// `unpack(to, panel, first, last)` may write on to a multiple of 8 steps.
template <class V, int Vectors, class Unpack>
OPC_INLINE void block(f32* result, const f32* left, const i64* rows, const i64* offsets, i64 count, i64 columns, i64 length,
                      Unpack unpack) {
  constexpr int width = Vectors * lanes<V>, most_steps = floats::unpacked_bytes / sizeof(f32) / width / 8 * 8;
  alignas(64) f32 steps[most_steps * width];
  for (i64 c = 0; c < columns; c += width) {
    for (i64 first = 0; first < length; first += most_steps) {
      const i64 last = size_min(first + most_steps, length);
      unpack(steps, c / width, first, last);
      floats::panel<V, Vectors>(result + c, left, rows, count, columns - c, floats::Tabled{offsets}, first, last, steps, width,
                                Prefetcher(steps, 0, 0));
    }
  }
}

template <bool IsBf16, int Lanes, int Vectors>
void halves(f32* result, const f32* left, const u16* right, const i64* rows, const i64* offsets, i64 count, i64 columns,
            i64 length) {
  constexpr int width = Lanes * Vectors;
  block<vec<f32, Lanes>, Vectors>(result, left, rows, offsets, count, columns, length, [=](f32* to, i64 panel, i64 first, i64 last) {
    const u16* from = right + (panel * length + first) * width;
    for (i64 k = first; k < last; ++k) {
      prefetch(from, prefetched_bytes / sizeof *from);
      OPC_UNROLLED for (int v = 0; v < Vectors; ++v, from += Lanes, to += Lanes) {
        const auto bits = load<vec<u16, Lanes>>(from);
        store(to, IsBf16 ? bf16_to_f32(bits) : f16_to_f32(bits));
      }
    }
  });
}

// A weight is (code - zero) * scale, with a scale and a zero for each column and each block of the depth. A word has
// a column's codes for adjacent steps: of 4 bits, four in the low halves of its bytes and four in the high ones.
// A panel has `blocks` of `block_words` rows of words. With a `zero_stride` of 0, one row of zeros serves all.
template <int Bits, int Lanes, int Vectors>
void codes(f32* result, const f32* left, const i32* right, const f32* scales, const f32* zeros, const i64* rows,
           const i64* offsets, i64 count, i64 columns, i64 length, i64 blocks, i64 block_words, i64 zero_stride) {
  using V = vec<f32, Lanes>;
  constexpr int width = Lanes * Vectors, in_word = 32 / Bits;
  block<V, Vectors>(result, left, rows, offsets, count, columns, length, [=](f32* to, i64 panel, i64 first, i64 last) {
    i64 word = first / in_word, number = word / block_words;
    for (; word * in_word < last; ++number) {
      const i64 at = panel * blocks + number, end = size_min((number + 1) * block_words, (last + in_word - 1) / in_word);
      for (; word < end; ++word, to += in_word * width) {
        const i32* const from = right + (panel * blocks * block_words + word) * width;
        prefetch(from, prefetched_bytes / sizeof *from);
        OPC_UNROLLED for (int v = 0; v < Vectors; ++v) {
          const V scale = load<V>(scales + at * width + v * Lanes), zero = load<V>(zeros + at * zero_stride + v * Lanes);
          const auto words = load<vec<i32, Lanes>>(from + v * Lanes);
          OPC_UNROLLED for (int k = 0; k < in_word; ++k) {
            const V code = convert<V>((words >> (k % 4 * 8 + k / 4 * 4)) & ((1 << Bits) - 1));
            store(to + k * width + v * Lanes, (code - zero) * scale);
          }
        }
      }
    }
  });
}

}  // namespace narrow
}
}  // namespace opc
