// Mmad, and the locks that it shares with Fixpipe.
#include "cube.h"

namespace checker {
namespace {

// Below this many fractals of sums, one call may start before the last has written them.
constexpr int64_t SELF_ORDERING_FRACTALS = 10;

// The rows of A or the columns of B, each along the depth, and the junk that each holds.
struct Lines {
  std::vector<double> values;
  std::vector<Junk> junk;
};

// `place(line, step)` is the offset of a block. An element goes to `line * line_stride + depth *
// depth_stride`.
template <class Place>
void unpack(Lines& into, const Tensor& tensor, int64_t lines, int64_t depth, int64_t line_stride,
            int64_t depth_stride, Place place) {
  const int64_t size = tensor.size(), lanes = BLOCK / size;
  into.values.assign(round_up(lines, SIDE) * depth, 0);
  into.junk.assign(lines, 0);
  for (int64_t first = 0; first < lines; first += SIDE)
    for (int64_t step = 0; step * lanes < depth; ++step) {
      const int64_t count = std::min(SIDE, lines - first), width = std::min(lanes, depth - step * lanes);
      const Bytes fractal = core->ub->read(tensor, place(first, step), count * BLOCK);
      const bool is_clean = is_defined(fractal.junk, count * BLOCK);
      double values[FRACTAL];
      load(tensor.type, fractal.values, values, count * lanes);
      for (int64_t i = 0; i < count; ++i) {
        if (!is_clean && !into.junk[first + i])
          into.junk[first + i] = junk_in(fractal.junk + i * BLOCK, width * size);
        double* line = &into.values[(first + i) * line_stride + step * lanes * depth_stride];
        for (int64_t k = 0; k < width; ++k) line[k * depth_stride] = values[i * lanes + k];
      }
    }
  // Memory that nothing has written has no line of its own to show.
  for (Junk& junk : into.junk)
    if (junk == ALL_BITS) junk = junk_from("an unwritten part of a fractal that Mmad reads");
  if (tensor.type != F32 || !core->rounds_to_hf32) return;
  for (double& value : into.values) {
    int exponent;
    const double fraction = std::frexp(value, &exponent);
    value = std::ldexp(std::nearbyint(std::ldexp(fraction, 11)), exponent - 11);
  }
}

// The sums of 4 rows by 8 columns.
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
void multiply_patch(const double* a, const double* b, int64_t depth, int64_t pitch, double* sums) {
  using Four = double __attribute__((vector_size(32), aligned(8)));
  Four low[4] = {}, high[4] = {};
  for (int64_t k = 0; k < depth; ++k) {
    const Four* row = reinterpret_cast<const Four*>(b + k * pitch);
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) low[i] += a[i * depth + k] * row[0], high[i] += a[i * depth + k] * row[1];
  }
  for (int i = 0; i < 4; ++i)
    memcpy(sums + i * SIDE, low + i, sizeof(Four)), memcpy(sums + i * SIDE + 4, high + i, sizeof(Four));
}

void count_work(const AscendC::MmadParams& p, int64_t size) {
  const int64_t issued = round_up(p.m, SIDE) * round_up(p.n, SIDE) * round_up(p.k, BLOCK / size);
  const int64_t rate = size == 1 ? 8192 : size == 2 ? 4096 : core->rounds_to_hf32 ? 2048 : 1024;
  core->counts.multiply_adds += int64_t(p.m) * p.n * p.k;
  core->counts.issued_multiply_adds += issued;
  core->counts.cube_cycles += issued / rate;
}

}  // namespace

void pass_unit_flags(const Tensor& sums, int64_t offset, int64_t bytes, int64_t flag) {
  if (flag == 0) return;
  require_range("unitFlag, unless it is 0,", flag, 2, 3);
  require_inside(sums, offset, bytes);
  Order& order = core->order;
  const bool reads = order.pipe == FIX;
  const int64_t begin = sums.begin - EXTENTS[L0C].begin + offset;
  for (int64_t index = begin / SUMS_FRACTAL; index * SUMS_FRACTAL < begin + bytes; ++index) {
    UnitFlag& unit = core->unit_flags[index];
    if (unit.is_full != reads && unit.last != order.stamp)
      fault("deadlock", reads ? "waits for ever for sums that no Mmad with unitFlag 3 has finished"
                              : "waits for ever for sums that no Fixpipe with unitFlag 3 has taken out");
    Clock over{};
    if (unit.last % PIPES != order.pipe) over[unit.last % PIPES] = unit.last;
    order.wait(order.pipe, over);
    unit = {flag == 3 ? !reads : reads, order.stamp};
  }
}

void clear_unit_flags(Call call) {
  issue(call, FIX);
  for (UnitFlag& unit : core->unit_flags) unit.is_full = false;
}

void set_hf32(Call call, bool rounds) { current_call = call, core->rounds_to_hf32 = rounds; }

void multiply(Call call, const Local& to, const Local& left, const Local& right, const Local* given_bias,
              const AscendC::MmadParams& p) {
  if (p.m / SIDE * (p.n / SIDE) >= SELF_ORDERING_FRACTALS) core->order.drain(CUBE);
  issue(call, CUBE);
  require_type(left.type, HALVES | types({F32, I8}), 0);
  const Type sum_type = left.type == I8 ? I32 : F32;
  if (right.type != left.type || to.type != sum_type || (given_bias && given_bias->type != sum_type))
    fault("unsupported",
          text("with a left matrix of %s, the right one has that type too, and the sums and a bias are %s",
               name_of(left.type), name_of(sum_type)));
  for (uint32_t size : {p.m, p.n, p.k}) require_range("m, n or k", size, 0, 4095);
  if (!p.m || !p.n || !p.k) return;
  const Tensor c = use(to, "the result", SUMS_FRACTAL, L0C);
  const Tensor a = use(left, "the left matrix", FRACTAL, L0A),
               b = use(right, "the right matrix", FRACTAL, L0B);
  const int64_t m = p.m, n = p.n, k = p.k, down = ceil_div(m, SIDE), across = ceil_div(n, SIDE);
  const int64_t lanes = BLOCK / a.size(),
                steps = round_up(k, p.kDirectionAlign ? std::max(lanes, SIDE) : lanes) / lanes;
  require_inside(c, 0, down * across * SUMS_FRACTAL);
  count_work(p, a.size());

  static Lines rows, columns;
  // A single row is read as consecutive elements.
  unpack(rows, a, m, k, k, 1, [&](int64_t row, int64_t step) {
    return m == 1 ? step * BLOCK : (row / SIDE * steps + step) * FRACTAL;
  });
  unpack(columns, b, n, k, 1, across * SIDE,
         [&](int64_t column, int64_t step) { return (step * across + column / SIDE) * FRACTAL; });

  const bool from_bias = given_bias ? !p.cmatrixInitVal : !p.cmatrixInitVal && p.cmatrixSource;
  const bool accumulates = !p.cmatrixInitVal && !from_bias;
  if (given_bias && p.cmatrixInitVal) warn("bias", "cmatrixInitVal is true, so the bias is not added");
  Bytes bias{};
  if (from_bias) {
    const Extent& table = EXTENTS[BIAS_TABLE];
    const Local whole{table.begin, table.end, table.begin, Local::UNMANAGED, 0, sum_type};
    bias = core->ub->read(use(given_bias ? *given_bias : whole, "the bias", SUMS_ROW, BIAS_TABLE), 0, n * 4);
  }

  pass_unit_flags(c, 0, down * across * SUMS_FRACTAL, p.unitFlag);
  const Junk padding = junk_from("the padding of the result of Mmad");
  for (int64_t j = 0; j < n; j += SIDE)
    for (int64_t i = 0; i < m; i += SIDE) {
      const Bytes fractal = core->ub->write(c, (j / SIDE * down + i / SIDE) * SUMS_FRACTAL, SUMS_FRACTAL);
      double sums[SIDE * SIDE], start[SIDE * SIDE] = {};
      for (int64_t row = 0; row < SIDE; row += 4)
        for (int64_t column = 0; column < SIDE; column += 8)
          multiply_patch(&rows.values[(i + row) * k], &columns.values[j + column], k, across * SIDE,
                         sums + row * SIDE + column);
      const int64_t width = std::min(SIDE, n - j), height = std::min(SIDE, m - i);
      if (accumulates) load(sum_type, fractal.values, start, SIDE * SIDE);
      for (int64_t row = 0; from_bias && row < height; ++row)
        load(sum_type, bias.values + j * 4, start + row * SIDE, width);
      for (int64_t at = 0; at < SIDE * SIDE; ++at) sums[at] += start[at];
      store(sum_type, sums, fractal.values, SIDE * SIDE);

      if (!accumulates) std::fill_n(fractal.junk, SUMS_FRACTAL, 0);
      const bool is_clean = width == SIDE && height == SIDE && is_defined(&rows.junk[i], SIDE) &&
                            is_defined(&columns.junk[j], SIDE) && !from_bias;
      for (int64_t at = 0; !is_clean && at < SIDE * SIDE; ++at) {
        const int64_t row = at / SIDE, column = at % SIDE;
        Junk junk = row >= height || column >= width ? padding : rows.junk[i + row] ?: columns.junk[j + column];
        if (!junk && from_bias) junk = junk_in(bias.junk + (j + column) * 4, 4);
        if (junk) std::fill_n(fractal.junk + at * 4, 4, junk);
      }
    }
}

}  // namespace checker
