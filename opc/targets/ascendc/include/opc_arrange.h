// Rearranging tiles, and instructions that read a smaller operand as if it were spread to a whole tile.
#pragma once

#include "opc_vector.h"

namespace opc_tile {

enum class Binary { Add, Sub, Mul, Div, Max, Min, And, Or };

// `extent` is a count, or a mask with its repeats and strides.
template <Binary Kind, class T, class... Extent>
OPC_FUNCTION void binary(const LocalTensor<T>& dst, const LocalTensor<T>& a, const LocalTensor<T>& b, Extent... extent) {
  if constexpr (Kind == Binary::Add) AscendC::Add(dst, a, b, extent...);
  if constexpr (Kind == Binary::Sub) AscendC::Sub(dst, a, b, extent...);
  if constexpr (Kind == Binary::Mul) AscendC::Mul(dst, a, b, extent...);
  if constexpr (Kind == Binary::Div) AscendC::Div(dst, a, b, extent...);
  if constexpr (Kind == Binary::Max) AscendC::Max(dst, a, b, extent...);
  if constexpr (Kind == Binary::Min) AscendC::Min(dst, a, b, extent...);
  if constexpr (Kind == Binary::And) AscendC::And(dst, a, b, extent...);
  if constexpr (Kind == Binary::Or) AscendC::Or(dst, a, b, extent...);
}

// What an operand holds for a tile of rows: all of it, a block for each row, or one row for all.
enum class Holds { tile, blocks, row };

template <class T>
struct Strided {
  LocalTensor<T> tensor;
  Holds holds;

  OPC_FUNCTION LocalTensor<T> at(i64 row, i64 column, i64 width) const {
    constexpr i64 block = block_bytes / sizeof(T);
    return tensor[holds == Holds::tile ? row * width + column : holds == Holds::blocks ? row * block : column];
  }
  OPC_FUNCTION uint8_t block_stride() const { return holds != Holds::blocks; }
  OPC_FUNCTION uint8_t row_stride(i64 row_blocks) const { return holds == Holds::tile ? row_blocks : holds == Holds::blocks; }
};

// Each repeat is part of another row, or if that takes more instructions, the next part of the same row.
template <Binary Kind, class T>
OPC_FUNCTION void by_rows(const LocalTensor<T>& dst, const Strided<T>& a, const Strided<T>& b, i64 rows, i64 width) {
  constexpr i64 repeat = repeat_bytes / sizeof(T);
  const i64 row_blocks = ceil_div(width * i64(sizeof(T)), block_bytes);
  const uint8_t a_step = a.block_stride(), b_step = b.block_stride();
  if (row_blocks <= max_repeat_stride && ceil_div(width, repeat) <= rows) {
    const AscendC::BinaryRepeatParams down(1, a_step, b_step, uint8_t(row_blocks), a.row_stride(row_blocks), b.row_stride(row_blocks));
    for (i64 row = 0; row < rows; row += max_repeats) {
      for (i64 column = 0; column < width; column += repeat) {
        binary<Kind>(dst[row * width + column], a.at(row, column, width), b.at(row, column, width),
                     u64(size_min(repeat, width - column)), uint8_t(size_min(max_repeats, rows - row)), down);
      }
    }
    return;
  }
  const AscendC::BinaryRepeatParams along(1, a_step, b_step, 8, 8 * a_step, 8 * b_step);
  const i64 whole = width / repeat * repeat;
  for (i64 row = 0; row < rows; ++row) {
    if (whole > 0) binary<Kind>(dst[row * width], a.at(row, 0, width), b.at(row, 0, width), u64(repeat), uint8_t(whole / repeat), along);
    if (whole < width) binary<Kind>(dst[row * width + whole], a.at(row, whole, width), b.at(row, whole, width), u64(width - whole), uint8_t(1), along);
  }
}

// The bitwise instructions take 16-bit words.
template <Binary Kind, class T>
OPC_FUNCTION void strided(const LocalTensor<T>& dst, const Strided<T>& a, const Strided<T>& b, i64 rows, i64 width) {
  if constexpr (Kind == Binary::And || Kind == Binary::Or) {
    by_rows<Kind, uint16_t>(as<uint16_t>(dst), {as<uint16_t>(a.tensor), a.holds}, {as<uint16_t>(b.tensor), b.holds}, rows,
                            width * i64(sizeof(T) / 2));
  } else {
    by_rows<Kind>(dst, a, b, rows, width);
  }
}

// Which operands of an instruction are the small one.
enum class Small { first, second, both };

// For a splat or a repeat.
template <Binary Kind, Small Which, class T, int Rank>
OPC_FUNCTION void spread_rows(Arena& arena, const LocalTensor<T>& dst, const LocalTensor<T>& full, const LocalTensor<T>& small,
                              const Arrangement<Rank>& arrangement) {
  constexpr i64 batch = 240;  // The blocks of so many rows fit the scratch.
  const bool is_splat = arrangement.method == Method::splat;
  const i64 width = arrangement.width(), rows = arrangement.count / width;
  const i64 step = is_splat ? batch : arrangement.group() / width;
  for (i64 first = 0; first < rows; first += step) {
    const i64 count = size_min(step, rows - first);
    const Strided<T> spread = {is_splat ? arena.scratch<T>() : small[first / step * width], is_splat ? Holds::blocks : Holds::row};
    if (is_splat) {
      if (first > 0) barrier();
      AscendC::Brcb(spread.tensor, small[first], uint8_t(ceil_div(count, 8)), {1, 8});
      barrier();
    }
    const Strided<T> other = Which == Small::both ? spread : Strided<T>{full[first * width], Holds::tile};
    strided<Kind>(dst[first * width], Which == Small::first ? spread : other, Which == Small::first ? other : spread, count, width);
  }
}

// Fills `dst`, unless the result has been computed there.
template <class T, int Rank>
OPC_FUNCTION void arrange(Arena& arena, const LocalTensor<T>& dst, const LocalTensor<T>& src,
                          const Arrangement<Rank>& arrangement) {
  if (arrangement.method == Method::copy) {
    if (dst.GetPhyAddr() != src.GetPhyAddr()) bit_copy(dst, src, arrangement.count);
  } else if (arrangement.method == Method::gather) {
    const auto offsets = arena.lasting<uint32_t>(arrangement.table);
    AscendC::Gather(dst, src, offsets, uint32_t(arrangement.shift * sizeof(T)), uint32_t(arrangement.count));
  } else {
    spread_rows<Binary::Or, Small::both>(arena, dst, src, src, arrangement);
  }
}

// Where `src` already lies as it should, `dst` just becomes it.
template <class T, int Rank>
OPC_FUNCTION void densify(Arena& arena, LocalTensor<T>& dst, const LocalTensor<T>& src, const Arrangement<Rank>& arrangement) {
  if (arrangement.method == Method::copy) dst = src;
  arrange(arena, dst, src, arrangement);
}

// Makes `result` the tensor that stages it, if it has the same type and layout.
template <class T, class U, int Rank>
OPC_FUNCTION void compute_in_place(LocalTensor<T>& result, const LocalTensor<U>& staged, const Write<Rank>& write) {
  if constexpr (AscendC::IsSameType<T, U>::value) {
    if (write.arrangement.method == Method::copy) result = staged;
  }
}

// An operand that is smaller than the result. `work` is for rows that do not start on blocks.
template <class T, int Rank>
struct Spread {
  const LocalTensor<T>&small, &work;
  const Arrangement<Rank>& arrangement;
};

template <class T, int Rank>
OPC_FUNCTION Spread<T, Rank> spread(const LocalTensor<T>& small, const View<Rank>& view, const LocalTensor<T>& work) {
  return {small, work, view.arrangement};
}

template <Binary Kind, Small Which, class T, class U, int Rank>
OPC_FUNCTION void apply_spread(Arena& arena, const LocalTensor<T>& dst, const LocalTensor<T>& full, const Spread<U, Rank>& operand) {
  const Method method = operand.arrangement.method;
  if (method == Method::splat || method == Method::repeat) {
    spread_rows<Kind, Which>(arena, dst, full, as<T>(operand.small), operand.arrangement);
    return;
  }
  if (method == Method::gather) {
    arrange(arena, operand.work, operand.small, operand.arrangement);
    barrier();
  }
  const Strided<T> whole = {as<T>(method == Method::gather ? operand.work : operand.small), Holds::tile}, other = {full, Holds::tile};
  // Tensors have room for whole repeats, so one instruction does.
  const i64 count = round_up(operand.arrangement.count, repeat_bytes / sizeof(T));
  strided<Kind>(dst, Which == Small::first ? whole : other, Which == Small::first ? other : whole, 1, count);
}

template <Binary Kind, class T, class A, class B, int Rank>
OPC_FUNCTION void apply(Arena& arena, const LocalTensor<T>& dst, const LocalTensor<A>& a, const Spread<B, Rank>& b) {
  apply_spread<Kind, Small::second>(arena, dst, as<T>(a), b);
}

template <Binary Kind, class T, class A, class B, int Rank>
OPC_FUNCTION void apply(Arena& arena, const LocalTensor<T>& dst, const Spread<A, Rank>& a, const LocalTensor<B>& b) {
  apply_spread<Kind, Small::first>(arena, dst, as<T>(b), a);
}

// An operand that is one number. It fills one block, which the instruction reads again and again.
template <class T>
struct Number {
  T value;

  template <class U>
  OPC_FUNCTION Strided<U> block(Arena& arena) const {
    AscendC::Duplicate(arena.scratch<T>(), value, int32_t(block_bytes / sizeof(T)));
    barrier();
    return {arena.scratch<U>(), Holds::blocks};
  }
};

template <class T>
OPC_FUNCTION Number<T> number(T value) { return {value}; }

template <Binary Kind, class T, class A, class B>
OPC_FUNCTION void apply(Arena& arena, const LocalTensor<T>& dst, const LocalTensor<A>& a, Number<B> b, i64 count) {
  strided<Kind, T>(dst, {as<T>(a), Holds::tile}, b.template block<T>(arena), 1, round_up(count, repeat_bytes / sizeof(T)));
}

template <Binary Kind, class T, class A, class B>
OPC_FUNCTION void apply(Arena& arena, const LocalTensor<T>& dst, Number<A> a, const LocalTensor<B>& b, i64 count) {
  strided<Kind, T>(dst, a.template block<T>(arena), {as<T>(b), Holds::tile}, 1, round_up(count, repeat_bytes / sizeof(T)));
}

}  // namespace opc_tile
