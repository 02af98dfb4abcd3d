#include "soc.h"

#include <algorithm>

#include "checker/functions.h"

namespace checker {

Scratch scratch_of_function(const char* name, int64_t count, int size, bool reuses_source) {
  struct Row {
    const char* name;
    int half, single;
  };
#define CHECKER_ROW(Name, half, single, value) {#Name, half, single},
  static constexpr Row rows[] = {CHECKER_FUNCTIONS(CHECKER_ROW){"Fmod", 6, 0}};
#undef CHECKER_ROW
  const Row& row =
      *std::find_if(std::begin(rows), std::end(rows), [&](auto& row) { return !strcmp(row.name, name); });
  bool saves_one = reuses_source && size == 4 && (!strcmp(name, "Sin") || !strcmp(name, "Cos"));
  int64_t factor = (size == 2 ? row.half : row.single) - saves_one;
  return {factor * REPEAT, factor * std::max(count * size, REPEAT)};
}

Scratch scratch_of_power(int64_t count, int size, bool is_integer, bool has_scalar) {
  int64_t factor = size == 2 ? 7 : (is_integer ? 6 : 4) + has_scalar, extra = is_integer ? 0 : REPEAT;
  factor += !soc.is_910b;
  return {factor * REPEAT + extra, factor * std::max(round_up(count * 4, BLOCK), REPEAT) + extra};
}

Scratch scratch_of_padding(int64_t rows, int64_t columns, int size, bool adds) {
  if (adds ? columns * size % BLOCK == 0 : soc.is_910b) return {0, 0};
  return {2 * 16 * BLOCK, 2 * round_up(rows * columns, 16) * BLOCK};
}

Scratch scratch_of_broadcast(int64_t src_count, int64_t rows, int64_t columns, int axis, int size) {
  // Bytes are broadcast as halves.
  int64_t widened = size == 1 ? 2 * (round_up(src_count, 16) + round_up(rows * columns, 16)) : 0;
  bool is_trivial = src_count == 1 || src_count == rows * columns;
  if (is_trivial && size > 1) return {0, 0};
  if (is_trivial || axis == 0) return {widened + BLOCK, widened + BLOCK};
  size = std::max(size, 2);
  int64_t lanes = BLOCK / size, padded_row = columns % lanes ? round_up(columns * size, BLOCK) : 0;
  Scratch own = soc.is_910b
                    ? Scratch{lanes * (BLOCK + padded_row), round_up(rows, 8) * BLOCK + rows * padded_row}
                    : Scratch{BLOCK + BLOCK * ceil_div(columns, 8), BLOCK + rows * columns * size};
  return {widened + own.least, widened + std::max(own.least, own.most)};
}

}  // namespace checker
