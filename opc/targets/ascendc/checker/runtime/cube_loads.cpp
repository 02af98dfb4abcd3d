// The ways into L1, L0A, L0B and the bias table.
#include "cube.h"

namespace checker {
namespace {

constexpr Types LOADED = BYTES | HALVES | SINGLES;
Staging staged;

Tensor use_l0(const Local& tensor) {
  return use(tensor, "dst", FRACTAL, memory_of(tensor) == L0B ? L0B : L0A);
}

Bytes write_l0(const Tensor& dst, int64_t offset, int64_t bytes) {
  (memory_of(dst) == L0A ? core->counts.l0a_bytes : core->counts.l0b_bytes) += bytes;
  return core->ub->write(dst, offset, bytes);
}

// Fills a block with elements that lie `stride` bytes apart.
template <int size>
void gather_block(Bytes to, Bytes from, int64_t stride) {
  for (int64_t i = 0; i < BLOCK / size; ++i) (to + i * size).copy(from + i * stride, size);
}

void gather_block(Bytes to, Bytes from, int64_t stride, int size) {
  (size == 1 ? gather_block<1> : size == 2 ? gather_block<2> : gather_block<4>)(to, from, stride);
}

// Whether anything moves.
bool check_fractal_load(Type type, const AscendC::LoadData2DParams& p) {
  require_type(type, p.ifTranspose ? HALVES | SHORTS : LOADED | SHORTS, 0);
  require_range("repeatTimes", p.repeatTimes, 0, 255);
  require_range("startIndex", p.startIndex, 0, UINT16_MAX);
  require_range("srcStride", p.srcStride, 0, UINT16_MAX);
  require_range("dstGap", p.dstGap, 0, UINT16_MAX);
  require_range("sid", p.sid, 0, 0);
  require_range("addrMode", p.addrMode, 0, 0);
  return p.repeatTimes > 0;
}

// The matrix that a 3-D load sees: a row for each place of the filter, and a block for each group of channels
// and each tap.
struct Patches {
  const AscendC::ImageWindow& p;
  int64_t filter_h, filter_w, height, width;

  explicit Patches(const AscendC::ImageWindow& p)
      : p(p), filter_h(p.filterH + 256 * p.filterSizeH), filter_w(p.filterW + 256 * p.filterSizeW) {
    auto places = [](int64_t size, int64_t filter, int64_t dilation, int64_t stride) {
      const int64_t slack = size - (filter - 1) * dilation - 1;
      return slack < 0 ? 0 : slack / stride + 1;
    };
    height = places(p.l1H + p.padList[2] + p.padList[3], filter_h, p.dilationFilterH, p.strideH);
    width = places(p.l1W + p.padList[0] + p.padList[1], filter_w, p.dilationFilterW, p.strideW);
  }

  // Where a block lies in the image, or -1 in the padding.
  int64_t offset(int64_t row, int64_t block) const {
    const int64_t group = block / (filter_h * filter_w), tap = block % (filter_h * filter_w);
    const int64_t y = row / width * p.strideH + tap / filter_w * p.dilationFilterH - p.padList[2];
    const int64_t x = row % width * p.strideW + tap % filter_w * p.dilationFilterW - p.padList[0];
    return y < 0 || y >= p.l1H || x < 0 || x >= p.l1W ? -1 : ((group * p.l1H + y) * p.l1W + x) * BLOCK;
  }
};

void check_window(const AscendC::ImageWindow& p, int64_t lanes) {
  for (uint32_t padding : p.padList) require_range("an entry of padList", padding, 0, 255);
  for (uint32_t size : {p.l1H, p.l1W}) require_range("l1H or l1W", size, 0, INT16_MAX);
  for (uint32_t stride : {p.strideH, p.strideW}) require_range("a stride", stride, 1, 63);
  for (uint32_t size : {p.filterH, p.filterW}) require_range("a size of the filter", size, 0, 255);
  for (uint32_t step : {p.dilationFilterH, p.dilationFilterW}) require_range("a dilation", step, 1, 255);
  for (uint32_t size : {p.kExtension, p.mExtension}) require_range("an extension", size, 0, UINT16_MAX);
  require_range("channelSize", p.channelSize, 0, UINT16_MAX);
  require_range("kStartPt", p.kStartPt, 0, UINT16_MAX);
  require_range("mStartPt", p.mStartPt, 0, INT16_MAX);
  if (p.enSmallK || p.fMatrixCtrl) fault("unsupported", "enSmallK and fMatrixCtrl must be false");
  if (p.channelSize % lanes)
    fault("unsupported",
          text("the checker takes channels in multiples of %ld, and not %u", lanes, p.channelSize));
  if (p.kStartPt % lanes || p.kExtension % lanes)
    fault("alignment", text("kStartPt and kExtension are %u and %u, and must be multiples of %ld", p.kStartPt,
                            p.kExtension, lanes));
}

}  // namespace

void copy_to_fractals(Call call, const Local& to, const Global& src, const AscendC::Nd2NzParams& p) {
  issue(call, MTE2);
  require_type(to.type, LOADED | SHORTS, 0);
  require_range("ndNum", p.ndNum, 0, 4095);
  require_range("nValue", p.nValue, 0, 16384);
  require_range("dValue", p.dValue, 0, UINT16_MAX);
  if (!p.ndNum || !p.nValue || !p.dValue) return;
  require_range("srcNdMatrixStride", p.srcNdMatrixStride, 0, UINT16_MAX);
  require_range("srcDValue", p.srcDValue, 1, UINT16_MAX);
  require_range("dstNzC0Stride", p.dstNzC0Stride, 1, 16384);
  require_range("dstNzNStride", p.dstNzNStride, 1, 16384);
  require_range("dstNzMatrixStride", p.dstNzMatrixStride, 0, UINT16_MAX);
  const Tensor dst = use(to, "dst", BLOCK, on_cube() ? L1 : UB);
  const int64_t size = dst.size(), length = p.dValue * size, blocks = ceil_div(length, BLOCK);
  if (p.ndNum > 1 && p.dstNzMatrixStride * size % BLOCK)
    fault("alignment",
          text("dstNzMatrixStride is %ld bytes, and must be a multiple of 32", p.dstNzMatrixStride * size));
  const Bytes row = staged.reserve(blocks * BLOCK);
  constexpr uint8_t ZEROS[BLOCK] = {};
  (row + length).define(ZEROS, blocks * BLOCK - length);
  for (int64_t matrix = 0; matrix < p.ndNum; ++matrix)
    for (int64_t i = 0; i < p.nValue; ++i) {
      read_global(locate(src, (matrix * p.srcNdMatrixStride + i * p.srcDValue) * size, length), length, row);
      const int64_t start = matrix * p.dstNzMatrixStride * size + i * p.dstNzNStride * BLOCK;
      for (int64_t block = 0; block < blocks; ++block)
        core->ub->write(dst, start + block * p.dstNzC0Stride * BLOCK, BLOCK).copy(row + block * BLOCK, BLOCK);
    }
}

void load_bias(Call call, const Local& to, const Local& from, Bursts bursts) {
  issue(call, MTE1);
  require_type(from.type, types({F16, F32, I32}), 0);
  const Tensor dst = use(to, "dst", SUMS_ROW, BIAS_TABLE), src = use(from, "src", BLOCK, L1);
  require_range("blockCount", bursts.count, 0, 1);
  // blockLen counts 64 bytes of the source.
  const int64_t bytes = bursts.form == Bursts::BLOCKS ? 2 * bursts.length : bursts.length;
  if (bytes % (2 * BLOCK))
    fault("copy-length", text("the bias is %ld bytes, and moves in units of 64", bytes));
  const int64_t count = bursts.count * bytes / src.size();
  const Bytes source = core->ub->read(src, 0, count * src.size()),
              target = core->ub->write(dst, 0, count * 4);
  for (int64_t i = 0; i < count; ++i) {
    const double value = load(src.type, source.values + i * src.size());
    store(dst.type, &value, target.values + i * 4, 1);
    std::fill_n(target.junk + i * 4, 4, junk_in(source.junk + i * src.size(), src.size()));
  }
}

void load_fractals(Call call, const Local& to, const Local& from, const AscendC::LoadData2DParams& p) {
  issue(call, MTE1);
  if (!check_fractal_load(to.type, p)) return;
  const Tensor dst = use_l0(to), src = use(from, "src", BLOCK, L1);
  for (int64_t i = 0; i < p.repeatTimes; ++i) {
    const Bytes source = core->ub->read(src, (p.startIndex + i * p.srcStride) * FRACTAL, FRACTAL);
    const Bytes target = write_l0(dst, i * (1 + p.dstGap) * FRACTAL, FRACTAL);
    if (!p.ifTranspose) target.copy(source, FRACTAL);
    for (int64_t row = 0; p.ifTranspose && row < SIDE; ++row)
      gather_block<2>(target + row * BLOCK, source + row * 2, BLOCK);
  }
}

void load_fractals(Call call, const Local& to, const Global& src, const AscendC::LoadData2DParams& p) {
  issue(call, MTE2);
  if (!check_fractal_load(to.type, p)) return;
  if (p.ifTranspose) fault("unsupported", "a load from global memory cannot transpose");
  const Tensor dst = memory_of(to) == L1 ? use(to, "dst", BLOCK, L1) : use_l0(to);
  if (!on_cube()) fault("unit", "a vector core has no Cube unit");
  for (int64_t i = 0; i < p.repeatTimes; ++i)
    read_global(locate(src, (p.startIndex + i * p.srcStride) * FRACTAL, FRACTAL), FRACTAL,
                core->ub->write(dst, i * (1 + p.dstGap) * FRACTAL, FRACTAL));
}

void load_squares(Call call, const Local& to, const Local& from,
                  const AscendC::LoadData2dTransposeParams& p) {
  issue(call, MTE1);
  require_type(to.type, LOADED, 0);
  require_range("dstFracGap", p.dstFracGap, 0, UINT16_MAX);
  if (!check_fractal_load(to.type,
                          {p.startIndex, p.repeatTimes, p.srcStride, 0, p.dstGap, false, p.addrMode}))
    return;
  const Tensor dst = use_l0(to), src = use(from, "src", BLOCK, L1);
  // The two fractals of a square lie one above the other for bytes, and side by side for 32 bits.
  const int64_t size = dst.size(), lanes = BLOCK / size, fractals = size == 2 ? 1 : 2;
  for (int64_t i = 0; i < p.repeatTimes; ++i) {
    const Bytes square =
        core->ub->read(src, (p.startIndex + i * p.srcStride) * fractals * FRACTAL, fractals * FRACTAL);
    for (int64_t part = 0; part < fractals; ++part) {
      const Bytes target = write_l0(dst, (i * (1 + p.dstGap) + part * (1 + p.dstFracGap)) * FRACTAL, FRACTAL);
      for (int64_t row = 0; row < SIDE; ++row) {
        const int64_t column = size == 1 ? part * SIDE + row : row, first_row = size == 4 ? part * lanes : 0;
        const int64_t at = column / lanes * FRACTAL + first_row * BLOCK + column % lanes * size;
        gather_block(target + row * BLOCK, square + at, BLOCK, size);
      }
    }
  }
}

void load_window(Call call, const Local& to, const Local& from, const AscendC::ImageWindow& p,
                 const void* padding) {
  issue(call, MTE1);
  const Tensor dst = use_l0(to), src = use(from, "src", BLOCK, L1);
  const bool is_right = memory_of(dst) == L0B, turns = is_right || p.enTranspose;
  require_type(dst.type, turns ? HALVES | SINGLES : LOADED, 0);
  const int64_t size = dst.size(), lanes = BLOCK / size;
  check_window(p, lanes);
  const Patches patches(p);
  if (!p.l1H || !p.l1W || !p.channelSize || !p.kExtension || !p.mExtension || !patches.filter_h ||
      !patches.filter_w)
    return;
  const int64_t all_rows = patches.height * patches.width, rows = round_up(p.mExtension, SIDE);
  const int64_t all_columns = p.channelSize * patches.filter_h * patches.filter_w,
                blocks = p.kExtension / lanes;
  if (p.mStartPt + p.mExtension >= all_rows + SIDE || p.kStartPt + p.kExtension > all_columns)
    fault("bounds", text("the window ends at row %u and column %u of a matrix of %ld by %ld",
                         p.mStartPt + p.mExtension, p.kStartPt + p.kExtension, all_rows, all_columns));
  if (size < 4 && p.mExtension % SIDE && p.mStartPt + p.mExtension < all_rows)
    fault("alignment",
          text("mExtension is %u, and must be a multiple of 16 or reach the last row", p.mExtension));
  require_inside(dst, 0, rows * blocks * BLOCK);
  const int64_t pitch = blocks * BLOCK, valid_rows = std::min<int64_t>(p.mExtension, all_rows - p.mStartPt);
  const Bytes window = staged.reserve(rows * pitch);
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t block = 0; block < blocks; ++block) {
      const Bytes target = window + (row * pitch + block * BLOCK);
      if (row >= valid_rows) {
        target.spoil(junk_from("the rows that complete a fractal"), BLOCK);
      } else if (const int64_t at = patches.offset(p.mStartPt + row, p.kStartPt / lanes + block); at >= 0) {
        target.copy(core->ub->read(src, at, BLOCK), BLOCK);
      } else {
        target.define(padding, size);
        target.extend(size, BLOCK);
      }
    }
  // A block runs along the product's depth, and `line` is the row of A or the column of B that it belongs to.
  const int64_t lines = turns ? p.kExtension : rows, steps = turns ? rows / lanes : blocks;
  for (int64_t line = 0; line < lines; ++line)
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t fractal =
          is_right ? step * ceil_div(lines, SIDE) + line / SIDE : line / SIDE * steps + step;
      const Bytes target = write_l0(dst, fractal * FRACTAL + line % SIDE * BLOCK, BLOCK);
      turns ? gather_block(target, window + (step * lanes * pitch + line * size), pitch, size)
            : target.copy(window + (line * pitch + step * BLOCK), BLOCK);
    }
}

void fill_blocks(Call call, const Local& to, int64_t repeats, int64_t blocks, int64_t gap,
                 const void* value) {
  const bool is_l1 = memory_of(to) == L1;
  issue(call, is_l1 && on_cube() ? MTE2 : MTE1);
  require_type(to.type, HALVES | SHORTS | SINGLES, 0);
  for (int64_t amount : {repeats, blocks, gap})
    require_range("repeatTimes, blockNum or dstGap", amount, 0, INT16_MAX);
  const Tensor dst = is_l1 ? use(to, "dst", BLOCK, L1) : use_l0(to);
  const int64_t unit = is_l1 ? BLOCK : FRACTAL;
  for (int64_t i = 0; blocks && i < repeats; ++i) {
    const Bytes target = core->ub->write(dst, i * (blocks + gap) * unit, blocks * unit);
    target.define(value, dst.size());
    target.extend(dst.size(), blocks * unit);
  }
}

}  // namespace checker
