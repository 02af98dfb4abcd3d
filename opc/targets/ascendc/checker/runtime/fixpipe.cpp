// Fixpipe: from L0C to global memory or L1, with a conversion on the way.
#include "cube.h"

namespace checker {
namespace {

bool has_column_scales(QuantMode_t mode) { return mode == VDEQF16 || mode == VQF322B8_PRE || mode == VREQ8; }

void check_conversion(QuantMode_t mode, Type from, Type to, bool has_scales) {
  const bool to_bytes = mode >= QF322B8_PRE;
  const Type source = mode == NoQuant ? from : mode == DEQF16 || mode == VDEQF16 || mode >= REQ8 ? I32 : F32;
  const Type target = mode == NoQuant ? from : mode == F322BF16 ? BF16 : !to_bytes ? F16 : to == U8 ? U8 : I8;
  if (from != source || to != target)
    fault("unsupported",
          text("this quantPre turns %s into %s, and the tensors are %s and %s", name_of(source),
               name_of(target), name_of(from), name_of(to)),
          "the device does not take quantPre from the types");
  if (has_column_scales(mode) != has_scales)
    fault("unsupported", "a tensor of scales goes with VDEQF16, VQF322B8_PRE and VREQ8, and only with those");
}

// A scale is a float with 10 bits of mantissa, a shift for integers, an offset, and whether the result is
// signed.
double quantised(double value, uint64_t scale, Type from, Type to) {
  if (from == I32 && scale >> 36 & 1)
    value = std::clamp(std::floor(std::ldexp(value, -int(scale >> 32 & 15))), -32768.0, 32767.0);
  const uint32_t factor = uint32_t(scale) >> 13 << 13;
  value = float(value) * read_as<float>(&factor);
  if (to == F16) return std::clamp(value, -65504.0, 65504.0);
  const int64_t offset = int64_t(scale << 18) >> 55;
  value = std::nearbyint(std::clamp(value, -256.0, 255.0)) + offset;
  const int byte = int(scale >> 46 & 1 ? std::clamp(value, -128.0, 127.0) : std::clamp(value, 0.0, 255.0));
  return to == I8 ? int8_t(byte) : uint8_t(byte);
}

// The converted sums of one matrix, as rows with no gaps.
void convert(const Tensor& src, int64_t start, const AscendC::FixpipeParamsV220& p, const Bytes* scales,
             Type type, Bytes into) {
  const int64_t size = size_of(type), rows = p.mSize;
  for (int64_t first = 0; first < p.nSize; first += SIDE) {
    const int64_t offset = start + first / SIDE * p.srcStride * SUMS_ROW,
                  width = std::min(SIDE, p.nSize - first);
    pass_unit_flags(src, offset, rows * SUMS_ROW, p.unitFlag);
    const Bytes strip = core->ub->read(src, offset, rows * SUMS_ROW);
    for (int64_t row = 0; row < rows; ++row) {
      const Bytes source = strip + row * SUMS_ROW, target = into + (row * p.nSize + first) * size;
      double values[SIDE];
      load(src.type, source.values, values, width);
      for (int64_t i = 0; i < width; ++i) {
        Junk junk = junk_in(source.junk + i * 4, 4);
        if (junk == ALL_BITS) junk = junk_from("an unwritten part of L0C that Fixpipe reads");
        if (p.reluEn) values[i] = maximum(values[i], 0);
        if (scales) junk = junk ?: junk_in(scales->junk + (first + i) * 8, 8);
        const uint64_t scale = scales ? read_as<uint64_t>(scales->values + (first + i) * 8) : p.deqScalar;
        if (p.quantPre >= DEQF16) values[i] = quantised(values[i], scale, src.type, type);
        std::fill_n(target.junk + i * size, size, junk);
      }
      store(type, values, target.values, width);
    }
  }
}

}  // namespace

void fixpipe(Call call, const Global* global, const Local* local, const Local& from,
             const Local* given_scales, const AscendC::FixpipeParamsV220& p, bool is_row_major) {
  issue(call, FIX);
  require_type(from.type, types({F32, I32}), 0);
  const Type type = global ? global->type : local->type;
  check_conversion(p.quantPre, from.type, type, given_scales);
  require_range("nSize", p.nSize, 0, 4095);
  require_range("mSize", p.mSize, 0, is_row_major ? 8192 : UINT16_MAX);
  require_range("ndNum", p.ndNum, 0, UINT16_MAX);
  const int64_t matrices = is_row_major ? p.ndNum : 1, size = size_of(type);
  if (!p.nSize || !p.mSize || !matrices) return;
  require_range("srcStride", p.srcStride, 0, UINT16_MAX);
  require_range("dstStride", p.dstStride, 1, UINT32_MAX);
  require_range("srcNdStride", p.srcNdStride, matrices > 1, matrices > 1 ? 512 : UINT16_MAX);
  require_range("dstNdStride", p.dstNdStride, matrices > 1, UINT16_MAX);
  if (local && (is_row_major || type == F32)) fault("unsupported", "L1 takes fractals only, and no float");
  if (p.isChannelSplit && (is_row_major || type != F32 || p.unitFlag))
    fault("unsupported", "isChannelSplit is for fractals of float, with no unitFlag");
  // The columns that lie together in the result.
  const int64_t width = is_row_major ? p.nSize : p.isChannelSplit ? 8 : size == 1 ? 32 : SIDE;
  if (!is_row_major && p.nSize % std::min(width, SIDE))
    fault("alignment",
          text("nSize is %u, and for fractals must be a multiple of %ld", p.nSize, std::min(width, SIDE)));
  if (global) require_atomic_type(type);

  const Tensor src = use(from, "src", SUMS_ROW, L0C);
  require_inside(src, 0, (ceil_div(p.nSize, SIDE) - 1) * p.srcStride * SUMS_ROW + p.mSize * SUMS_ROW);
  static Staging kept_scales, converted;
  Bytes scales = kept_scales.reserve(p.nSize * 8);
  if (given_scales)
    scales.copy(core->ub->read(use(*given_scales, "the scales", BLOCK, L1), 0, p.nSize * 8), p.nSize * 8);
  const Bytes result = converted.reserve(int64_t(p.mSize) * p.nSize * size);
  for (int64_t matrix = 0; matrix < matrices; ++matrix) {
    convert(src, matrix * p.srcNdStride * SUMS_FRACTAL, p, given_scales ? &scales : nullptr, type, result);
    for (int64_t first = 0; first < p.nSize; first += width)
      for (int64_t row = 0; row < p.mSize; ++row) {
        const int64_t bytes = std::min(width, p.nSize - first) * size;
        const int64_t at = is_row_major ? (matrix * p.dstNdStride + row * p.dstStride) * size
                                        : first / width * p.dstStride * BLOCK + row * bytes;
        const Bytes piece = result + (row * p.nSize + first) * size;
        global ? write_global(locate(*global, at, bytes), bytes, piece, core->atomic, type)
               : core->ub->write(use(*local, "dst", BLOCK, L1), at, bytes).copy(piece, bytes);
      }
  }
}

}  // namespace checker
