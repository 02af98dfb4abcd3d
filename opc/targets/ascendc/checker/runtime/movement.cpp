// The instructions that move elements within the Unified Buffer. Junk moves with them.
#include "walk.h"

namespace checker {
namespace {

constexpr Types MOVED_ON_910B = WORDS | types({BF16});

void move_element(Bytes to, int64_t to_index, Bytes from, int64_t from_index, int size) {
  // Constant sizes let the copies be single moves.
  to = to + to_index * size, from = from + from_index * size;
  size == 4 ? to.copy(from, 4) : size == 2 ? to.copy(from, 2) : to.copy(from, 1);
}

void transpose(Bytes to, Bytes from, int64_t rows, int64_t columns, int size) {
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column)
      move_element(to, column * rows + row, from, row * columns + column, size);
}

void require_unwritten(const Tensor& src, int64_t offset) {
  if (core->ub->was_written_by(core->order.stamp, src.begin + offset))
    fault("overlap", "dst must not overlap src");
}

bool pattern_keeps(int pattern, int64_t lane) {
  return pattern == 7 || (pattern <= 2 ? lane % 2 == pattern - 1 : lane % 4 == pattern - 3);
}

}  // namespace

void spread_blocks(Call call, Operand to, const Local& from, int64_t repeats) {
  issue(call, VECTOR);
  Tensor dst = use(*to.tensor, "dst"), src = use(from, "src");
  require_type(dst.type, MOVED_ON_910B, WORDS);
  require_range("repeatTime", repeats, 0, 255);
  require_range("dstBlkStride", to.block_stride, 1, UINT16_MAX);
  require_range("dstRepStride", to.repeat_stride, 0, UINT16_MAX);
  if (!soc.is_910b) require_api_scratch();
  if (is_nothing("repeatTime", repeats)) return;
  int size = dst.size();
  Bytes elements = core->ub->read(src, 0, 8 * repeats * size);
  for (int64_t i = 0; i < 8 * repeats; ++i) {
    Bytes block = core->ub->write(dst, (i / 8 * to.repeat_stride + i % 8 * to.block_stride) * BLOCK, BLOCK);
    block.copy(elements + i * size, size);
    block.extend(size, BLOCK);
  }
  for (int64_t i = 0; i < 8 * repeats; ++i) require_unwritten(src, i * size);
}

void gather(Call call, Lanes lanes, Operand to, const Local& from, const Local& given_offsets, int64_t base) {
  issue(call, VECTOR);
  Tensor src = use(from, "src"), offsets = use(given_offsets, "srcOffset");
  require_type(src.type, MOVED_ON_910B, WORDS);
  int size = src.size();
  // The count form is one instruction, whose number of repeats has 8 bits.
  if (lanes.form == Lanes::COUNT) require_range("the count", lanes.count, 0, 256 * REPEAT / size - 1);
  Walk walk(lanes, size);
  Strided dst = walk.operand(to, "dst", UINT16_MAX);
  std::vector<int64_t> sources;
  while (walk.next()) {
    walk.pack(Strided{offsets, 1, walk.lanes_per_repeat() * 4 / BLOCK}, packed_b + 0);
    for (int64_t i = 0; i < walk.active(); ++i) {
      if (Junk junk = junk_in(packed_b.junk + 4 * i, 4))
        fault("uninitialised",
              text("offset %ld is uninitialised: it comes from %s", i, origin_of(junk).c_str()));
      int64_t offset = base + read_as<uint32_t>(packed_b.values + 4 * i);
      if (offset % size)
        fault("alignment", text("offset %ld is %ld bytes, which is not the start of an element", i, offset));
      move_element(packed_a + 0, i, core->ub->read(src, offset, size), 0, size);
      sources.push_back(offset);
    }
    walk.unpack(packed_a + 0, dst);
  }
  for (int64_t offset : sources) require_unwritten(src, offset);
}

uint64_t gather_mask(Call call, const Local& to, Operand from, Operand pattern, int fixed_pattern,
                     bool counts, int64_t mask, int64_t repeats) {
  issue(call, VECTOR);
  Tensor dst = use(to, "dst"), src = use(*from.tensor, "src0");
  require_type(dst.type, MOVED_ON_910B, WORDS);
  int64_t size = dst.size(), lanes = REPEAT / size, kept = 0;
  Tensor bits = pattern.tensor ? use(*pattern.tensor, "src1Pattern") : Tensor();
  Types unsigned_alike = types({size == 2 ? U16 : U32});
  if (pattern.tensor)
    require_type(bits.type, unsigned_alike, unsigned_alike);
  else
    require_range("src1Pattern", fixed_pattern, 1, soc.is_910b ? 7 : 6);
  require_range("src0BlockStride", from.block_stride, 0, 255);
  require_range("repeatTimes", repeats, 0, UINT16_MAX);
  if (counts) require_range("the mask", mask, 1, UINT32_MAX);
  // In the counter mode the mask is the length of each repeat on ascend910b, and of them all on ascend310p.
  if (counts && soc.is_910b) lanes = mask;
  int64_t total = counts && !soc.is_910b ? mask : repeats * lanes;
  for (int64_t i = 0; i < total; ++i) {
    int64_t repeat = i / lanes, lane = i % lanes, at = lane * size;
    if (pattern.tensor) {
      Bytes byte = core->ub->read(bits, repeat * pattern.repeat_stride * BLOCK + lane / 8, 1);
      if (*byte.junk >> lane % 8 & 1)
        fault("uninitialised", "src1Pattern is uninitialised: it comes from " + origin_of(*byte.junk));
      if (!(*byte.values >> lane % 8 & 1)) continue;
    } else if (!pattern_keeps(fixed_pattern, lane)) {
      continue;
    }
    require_inside(dst, kept * size, size);
    int64_t offset = (repeat * from.repeat_stride + at / BLOCK * from.block_stride) * BLOCK + at % BLOCK;
    move_element(packed_a + 0, kept++, core->ub->read(src, offset, size), 0, size);
  }
  core->ub->write(dst, 0, kept * size).copy(packed_a + 0, kept * size);
  core->mask_counts = false;
  return kept;
}

void transpose_tile(Call call, const Local& to, const Local& from) {
  issue(call, VECTOR);
  Tensor dst = use(to, "dst"), src = use(from, "src");
  require_type(dst.type, SHORTS | types({F16}), SHORTS | types({F16}));
  constexpr int64_t TILE = 16 * BLOCK;
  if (dst.begin != src.begin) require_apart(dst, TILE, src, TILE);
  transpose(packed_a + 0, core->ub->read(src, 0, TILE), 16, 16, 2);
  core->ub->write(dst, 0, TILE).copy(packed_a + 0, TILE);
}

void transpose_channels(Call call, const Local& to, const Local& from, const Local& tmp, int64_t batch,
                        int64_t channels, int64_t plane, bool to_channels_last) {
  issue(call, VECTOR);
  Tensor dst = use(to, "dst"), src = use(from, "src");
  require_type(dst.type, BYTES | WORDS, BYTES | WORDS);
  require_range("nSize", batch, 0, UINT16_MAX);
  require_range("cSize", channels, 0, 4095);
  require_range("hSize * wSize", plane, 0, 4095);
  int64_t size = dst.size(), image = channels * plane * size, bytes = batch * image;
  if (plane * size % BLOCK)
    fault("alignment", text("hSize * wSize is %ld bytes, and must be a multiple of 32", plane * size));
  if (!bytes) return;
  int64_t need =
      !soc.is_910b ? 0 : (to_channels_last ? channels + 2 : 2 * channels + 1) * (size == 1 ? 32 : 16) * BLOCK;
  Tensor scratch = need ? claim_scratch(&tmp, {need, need}) : Tensor();
  require_apart(dst, bytes, src, bytes);
  Bytes source = core->ub->read(src, 0, bytes), result = core->ub->write(dst, 0, bytes);
  for (int64_t at = 0; at < bytes; at += image)
    transpose(result + at, source + at, to_channels_last ? channels : plane,
              to_channels_last ? plane : channels, size);
  spoil_scratch(scratch, need);
}

void transpose_blocks(Call call, const Local* dsts, const Local* srcs, bool dst_high, bool src_high,
                      int64_t repeats, int64_t dst_stride, int64_t src_stride) {
  issue(call, VECTOR);
  require_type(use(dsts[0], "dstList").type, BYTES | WORDS, BYTES | WORDS);
  require_range("repeatTimes", repeats, 0, 255);
  int size = size_of(dsts[0].type);
  int64_t row = size == 1 ? BLOCK / 2 : BLOCK;
  // A single repeat starts one stride in.
  for (int64_t repeat = repeats == 1, end = repeat + repeats; repeat < end; ++repeat) {
    for (int i = 0; i < 16; ++i)
      (packed_a + i * row)
          .copy(core->ub->read(use(srcs[i], "srcList"),
                               repeat * src_stride * BLOCK + src_high * (BLOCK - row), row),
                row);
    transpose(packed_b + 0, packed_a + 0, 16, row / size, size);
    for (int i = 0; i < 16; ++i)
      core->ub->write(use(dsts[i], "dstList"), repeat * dst_stride * BLOCK + dst_high * (BLOCK - row), row)
          .copy(packed_b + i * row, row);
  }
}

void pad_rows(Call call, const Local& to, const Local& from, const Local* tmp, int64_t rows, int64_t columns,
              int64_t valid_columns, int64_t left, int64_t right, const void* value) {
  issue(call, VECTOR);
  Tensor dst = use(to, "dst"), src = use(from, "src");
  require_type(dst.type, WORDS, WORDS);
  int64_t size = dst.size(), pitch = round_up(columns * size, BLOCK), bytes = rows * columns * size;
  bool is_aligned = pitch == columns * size;
  int64_t kept = is_aligned ? valid_columns : columns;
  if (bytes % BLOCK) fault("alignment", text("src is %ld bytes, and must be a multiple of 32", bytes));
  require_range("leftPad", left, 0, is_aligned ? 0 : pitch / size - kept);
  require_range("rightPad", right, 0, pitch / size - kept - left);
  Tensor scratch = claim_scratch(tmp, scratch_of_padding(rows, columns, size, true));
  (packed_a + 0).copy(core->ub->read(src, 0, bytes), bytes);
  for (int64_t row = 0; row < rows; ++row) {
    Bytes result = core->ub->write(dst, row * pitch, pitch);
    result.spoil(junk_from("the end of a row that Pad left open"), pitch);
    for (int64_t i = 0; i < left + kept + right; ++i) (result + i * size).define(value, size);
    (result + left * size).copy(packed_a + row * columns * size, kept * size);
  }
  spoil_scratch(scratch, scratch.end - scratch.begin);
}

void unpad_rows(Call call, const Local& to, const Local& from, const Local* tmp, int64_t rows,
                int64_t columns, int64_t right) {
  issue(call, VECTOR);
  Tensor dst = use(to, "dst"), src = use(from, "src");
  require_type(dst.type, WORDS, WORDS);
  int64_t size = dst.size(), pitch = columns * size, kept = pitch - right * size;
  if (!pitch || pitch % BLOCK)
    fault("alignment", text("a row of src is %ld bytes, and must be a multiple of 32", pitch));
  require_range("rightPad", right, 1, BLOCK / size - 1);
  Tensor scratch = claim_scratch(tmp, scratch_of_padding(rows, columns, size, false));
  (packed_a + 0).copy(core->ub->read(src, 0, rows * pitch), rows * pitch);
  for (int64_t row = 0; row < rows; ++row)
    core->ub->write(dst, row * kept, kept).copy(packed_a + row * pitch, kept);
  spoil_scratch(scratch, scratch.end - scratch.begin);
}

void broadcast(Call call, const Local& to, const Local& from, const uint32_t* dst_shape,
               const uint32_t* src_shape, int rank, int axis, const Local* tmp) {
  issue(call, VECTOR);
  Tensor dst = use(to, "dst"), src = use(from, "src");
  require_type(dst.type, BYTES | FLOATS, BYTES | FLOATS);
  if (rank < 1 || rank > 2 || axis < 0 || axis >= rank)
    fault("unsupported",
          text("dim is %d and axis is %d; dim must be 1 or 2, and axis less than dim", rank, axis));
  int64_t size = dst.size(), rows = dst_shape[0], columns = rank == 2 ? dst_shape[1] : 1;
  int64_t src_rows = src_shape[0], src_columns = rank == 2 ? src_shape[1] : 1,
          src_count = src_rows * src_columns;
  require_range("the size of the result", rows * columns, 1, INT32_MAX);
  bool is_trivial = src_count == 1 || (src_rows == rows && src_columns == columns);
  if (!is_trivial && (axis ? src_columns != 1 || src_rows != rows : src_rows != 1 || src_columns != columns))
    fault("unsupported",
          text("(%ld, %ld) cannot be broadcast to (%ld, %ld) along axis %d", src_rows, src_columns, rows,
               columns, axis),
          "the source's size must be 1 on the axis, and the result's on the other");
  if (!is_trivial && (axis == 0 || !soc.is_910b) && src_count * size % BLOCK)
    fault("alignment", text("along axis %d on %s, the source must be a multiple of 32 bytes, and it is %ld",
                            axis, soc.name, src_count * size));
  int64_t bytes = rows * columns * size;
  Tensor scratch = claim_scratch(tmp, scratch_of_broadcast(src_count, rows, columns, axis, size));
  int64_t scratch_bytes = scratch.end - scratch.begin;
  require_apart(dst, bytes, src, src_count * size);
  require_apart(scratch, scratch_bytes, dst, bytes);
  require_apart(scratch, scratch_bytes, src, src_count * size);
  Bytes source = core->ub->read(src, 0, src_count * size), result = core->ub->write(dst, 0, bytes);
  if (is_trivial || axis == 0) {
    result.copy(source, src_count * size);
    result.extend(src_count * size, bytes);
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      move_element(result, row * columns, source, row, size);
      (result + row * columns * size).extend(size, columns * size);
    }
  }
  spoil_scratch(scratch, scratch_bytes);
}

}  // namespace checker
