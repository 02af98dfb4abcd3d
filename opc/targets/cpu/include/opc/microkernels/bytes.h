// Exact products of unsigned and signed bytes. A step of the depth is four adjacent bytes of the left operand.
#pragma once

#include "amx.h"
#include "blocks.h"
#include "dots.h"

namespace opc {
OPC_SUPPORT_NAMESPACE {
namespace bytes {

// A panel is rows of `Width` words. Packing puts its steps in the longest groups whose sums 16 bits hold for any left
// operand. `order` has the first steps of the groups of 4, then of 2, then of 1, and last the steps that are widened first.
template <int Width, class Word> struct Panel {
  Word* data;
  i64 steps;

  Word& end_of(int group) const { return data[group == 4 ? 3 : group]; }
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
  // First each step's entry is the size of the group that it starts. Then its upper bits become the list.
  u32* const order = reinterpret_cast<u32*>(panel.order());
  for (i64 step = 0, group; step < panel.steps; step += size_max(group, 1)) {
    for (group = 4; group && (step + group > panel.steps || !are_short<Width>(panel.weights(step), group));) group /= 2;
    order[step] = group + 1;
  }
  i64 count = 0;
  for (int group = 4; group >= 0; group = group ? group / 2 : -1) {
    for (i64 step = 0; step < panel.steps; ++step) {
      if (order[step] % 8 == u32(group + 1)) order[count++] |= step << 3;
    }
    panel.end_of(group) = count;
  }
  for (i64 n = 0; n < count; ++n) order[n] >>= 3;
}

template <class V> OPC_INLINE V four_bytes(const u8* from) {
  i32 word;
  __builtin_memcpy(&word, from, sizeof word);
  return splat<V>(word);
}

// The groups from `next` to `end` of a panel, and what is the same for all its tiles.
struct Groups {
  const i32 *next, *end, *weights, *totals;
  const i64* offsets;
  bool are_first;
};

// A `Group` of 0 is one step that is widened first.
template <class V, int Rows, int Vectors, int Group>
OPC_INLINE void tile(i32* result, const u8* left, const i64* rows, i64 count, const Groups& groups, Prefetcher& ahead) {
  constexpr int width = Vectors * lanes<V>, steps = Group + !Group, held = steps < 2 ? steps : 2;
  const u8* row[Rows];
  V sums[Rows][Vectors];
  const bool are_first = groups.are_first;
  find_rows(row, left, rows, count);
  OPC_UNROLLED for (int r = 0; r < Rows; ++r) {
    OPC_UNROLLED for (int v = 0; v < Vectors; ++v) {
      const V start = multiply(load<V>(groups.totals + v * lanes<V>), splat<V>(dots::offset<V>));
      sums[r][v] = are_first ? start : load<V>(result + r * block_width<i32> + v * lanes<V>);
    }
  }
  const i64* const offsets = groups.offsets;
  const i32 *const weights = groups.weights, *const first = groups.next, *const end = groups.end;
  for (const i32* next = first; next < end; ++next) {
    const i64 step = dots::has_pairs<V> ? *next : next - first;
    const i32* own = weights + step * width;
    __asm__("" : "+r"(own));  // Otherwise g++ works out an address for each vector.
    V columns[held][Vectors];
    i64 at[steps];
    OPC_UNROLLED for (int n = 0; n < steps; ++n) {
      if (n % 2 == 0) ahead.advance(held);
      at[n] = offsets[step + n];
      OPC_UNROLLED for (int v = 0; v < Vectors; ++v) {
        if (n < held) columns[n % held][v] = load<V>(own + n * width + v * lanes<V>);
      }
    }
    OPC_UNROLLED for (int r = 0; r < Rows; ++r) {
      V part[Vectors];
      OPC_UNROLLED for (int n = 0; n < steps; ++n) {
        OPC_IN_ORDER();
        const V factor = four_bytes<V>(row[r] + at[n]);
        OPC_UNROLLED for (int v = 0; v < Vectors; ++v) {
          if (Group == 0) sums[r][v] = dots::exact(sums[r][v], factor, columns[0][v]);
          else if (n == 0) part[v] = dots::short_sum(factor, columns[0][v]);
          else if (n < held) part[v] = dots::add_short(part[v], factor, columns[n % held][v]);
          else part[v] = dots::add_short_from(part[v], factor, own + n * width + v * lanes<V>);
          if (n + 1 == Group) sums[r][v] = dots::add_widened(sums[r][v], part[v]);
        }
      }
    }
  }
  OPC_UNROLLED for (int r = 0; r < Rows; ++r) {
    OPC_UNROLLED for (int v = 0; v < Vectors; ++v) store(result + r * block_width<i32> + v * lanes<V>, sums[r][v]);
  }
}

// Each size of group has a function of its own, since its loop needs all the registers.
template <class V, int Rows, int Vectors, int Group>
__attribute__((noinline)) void tiles(i32* result, const u8* left, const i64* rows, i64 count, const Groups& groups, Prefetcher ahead) {
  for (; count > 0; count -= Rows, rows += Rows, result += Rows * block_width<i32>) {
    tile<V, Rows, Vectors, Group>(result, left, rows, count, groups, ahead);
  }
}

// Adds the groups of this size and all shorter ones, for all rows.
template <class V, int Rows, int Vectors, int Group>
void add_groups(i32* result, const u8* left, const i64* rows, i64 count, Panel<Vectors * lanes<V>, const i32> panel, Groups groups,
                Prefetcher ahead) {
  groups.end = panel.order() + (dots::has_pairs<V> ? panel.end_of(Group) : panel.steps);
  if (groups.next < groups.end || (Group == 0 && groups.are_first)) {
    const i64 most = count - (count % Rows == 1);
    tiles<V, Rows, Vectors, Group>(result, left, rows, most, groups, ahead);
    if (most < count) tiles<V, 1, Vectors, Group>(result + most * block_width<i32>, left, rows + most, 1, groups, ahead);
    groups.next = groups.end, groups.are_first = false;
  }
  if constexpr (Group > 0) add_groups<V, Rows, Vectors, Group / 2>(result, left, rows, count, panel, groups, ahead);
}

// Step s of row r is at left + rows[r] + offsets[s].
template <int Lanes, int Vectors, int Rows>
void product(i32* result, const u8* left, const i32* right, const i64* rows, const i64* offsets, i64 count, i64 columns,
             i64 steps) {
  using V = vec<i32, Lanes>;
  constexpr int width = Lanes * Vectors;
  const i64 passes = (count + Rows - 1) / Rows;
  Panel<width, const i32> panel{right, steps};
  for (i64 c = 0; c < columns; c += width, panel.data += panel.size()) {
#ifdef OPC_AMX
    if (Lanes == amx::side && count >= 4 && steps >= amx::side && amx::is_granted()) {
      const Prefetcher ahead(panel.data, panel.size() * sizeof(i32), sizeof(V));
      amx::panel<Vectors>(result + c, left, panel.weights(0), rows, offsets, count, steps, ahead);
      continue;
    }
#endif
    const Prefetcher ahead(panel.data, panel.size() * sizeof(i32), (width * sizeof(i32) + passes - 1) / passes);
    const Groups groups{panel.order(), nullptr, panel.weights(0), panel.totals(), offsets, true};
    add_groups<V, Rows, Vectors, dots::has_pairs<V> ? 4 : 0>(result + c, left, rows, count, panel, groups, ahead);
  }
}

}  // namespace bytes
}
}  // namespace opc
