// Compare and Select, which meet in a mask of one bit for each lane.
#include "walk.h"

namespace checker {
namespace {

enum Comparison { LT, GT, EQ, LE, GE, NE };
enum SelectMode { ONE_MASK, TENSOR_SCALAR, TENSOR_TENSOR };

bool holds(int comparison, double a, double b) {
  switch (comparison) {
    case LT: return a < b;
    case GT: return a > b;
    case EQ: return a == b;
    case LE: return a <= b;
    case GE: return a >= b;
    default: return a < b || a > b;
  }
}

}  // namespace

void compare(Call call, Lanes lanes, const Local& to, Operand a, Operand b, int mode) {
  issue(call, VECTOR);
  Tensor dst = use(to, "dst");
  Type type = use(*a.tensor, "src0").type;
  int size = size_of(type);
  require_type(dst.type, BYTES, BYTES);
  require_type(type, FLOATS | types({I32}), FLOATS);
  if (type == I32 && mode != EQ) fault("unsupported", "int32_t can be compared with CMPMODE::EQ only");
  if (lanes.form == Lanes::COUNT && lanes.count * size % REPEAT)
    fault("count",
          text("%ld elements are %ld bytes, and must be a multiple of 256", lanes.count, lanes.count * size));
  // Both machines ignore the mask.
  if (lanes.form != Lanes::COUNT && !core->mask_counts)
    lanes = {Lanes::PREFIX, REPEAT / size, lanes.repeats, nullptr};
  Walk walk(lanes, size);
  while (walk.next()) {
    int64_t count = walk.active(), bytes = ceil_div(count, 8);
    walk.pack(walk.operand(a, "src0"), packed_a + 0);
    walk.pack(b, type, "src1", packed_b + 0);
    load(type, packed_a.values, values_a, count);
    load(type, packed_b.values, values_b, count);
    spread_junk(packed_result + 0, 1, packed_a + 0, size, count, false);
    spread_junk(packed_result + 0, 1, packed_b + 0, size, count, true);
    Bytes bits = core->ub->write(dst, walk.step() * walk.lanes_per_repeat() / 8, bytes);
    for (int64_t byte = 0; byte < bytes; ++byte) {
      unsigned value = 0, open = 0;
      Junk junk = 0;
      for (int64_t bit = 0, i = 8 * byte; bit < 8 && i < count; ++bit, ++i) {
        value |= holds(mode, values_a[i], values_b[i]) << bit;
        if (packed_result.junk[i])
          open |= 1 << bit, junk = packed_result.junk[i];
        else if (mode == NE && std::isunordered(values_a[i], values_b[i]))
          warn("nan", "an operand is NaN, for which CMPMODE::NE is false; compare with EQ, then use Not");
      }
      bits.values[byte] = value;
      bits.junk[byte] = junk_bits(junk, open);
    }
  }
}

void select(Call call, Lanes lanes, Operand to, const Local& given_mask, Operand a, Operand b, int mode) {
  issue(call, VECTOR);
  Type type = use(*to.tensor, "dst").type;
  Tensor mask = use(given_mask, "selMask");
  int size = size_of(type);
  require_type(type, FLOATS, FLOATS);
  require_type(mask.type, BYTES | types({U16, U32, U64}), BYTES | types({U16, U32, U64}));
  if ((mode == TENSOR_SCALAR) != !b.tensor)
    fault("unsupported", "VSEL_TENSOR_SCALAR_MODE goes with a scalar src1, and only with one");
  if (mode != ONE_MASK) require_api_scratch();
  Walk walk(lanes, size);
  if (mode == ONE_MASK) walk.by_repeats();
  Strided dst = walk.operand(to, "dst");
  while (walk.next()) {
    walk.pack(walk.operand(a, "src0"), packed_a + 0);
    walk.pack(b, type, "src1", packed_b + 0);
    walk.require_same_or_apart(dst, a);
    walk.require_same_or_apart(dst, b);
    int64_t used = 0;
    walk.for_each_lane([&](int64_t, int64_t lane) { used = lane + 1; });
    Bytes bits = core->ub->read(mask, mode == ONE_MASK ? 0 : walk.step() * walk.lanes_per_repeat() / 8,
                                ceil_div(used, 8));
    walk.for_each_lane([&](int64_t at, int64_t lane) {
      if (!(bits.values[lane / 8] >> lane % 8 & 1)) (packed_a + at * size).copy(packed_b + at * size, size);
      if (bits.junk[lane / 8] >> lane % 8 & 1)
        std::fill_n(packed_a.junk + at * size, size, bits.junk[lane / 8] | ALL_BITS);
    });
    walk.unpack(packed_a + 0, dst);
  }
}

}  // namespace checker
