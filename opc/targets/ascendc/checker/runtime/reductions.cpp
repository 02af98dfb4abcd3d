// Reductions. Sums are trees that round at each level, as the device's are.
#include "walk.h"

namespace checker {
namespace {

enum ResultOrder { VALUE_INDEX, INDEX_VALUE, ONLY_VALUE, ONLY_INDEX };

struct Partial {
  double value = 0;
  int64_t index = -1;  // -1: no lane took part.
  Junk junk = 0;
};

Partial merged(Reduction kind, Type type, const Partial& a, const Partial& b) {
  if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
  Junk junk = a.junk ?: b.junk;
  if (kind == Reduction::SUM)
    return {type == F32 ? float(a.value + b.value) : rounded(type, a.value + b.value), a.index, junk};
  bool keeps_first = a.value != a.value || (kind == Reduction::MAX ? a.value >= b.value : a.value <= b.value);
  return keeps_first ? Partial{a.value, a.index, junk} : Partial{b.value, b.index, junk};
}

// Overwrites the partials.
Partial tree(Reduction kind, Type type, Partial* partials, int64_t count) {
  for (int64_t gap = 1; gap < count; gap *= 2)
    for (int64_t i = 0; i + gap < count; i += 2 * gap)
      partials[i] = merged(kind, type, partials[i], partials[i + gap]);
  return count ? partials[0] : Partial();
}

// The lanes of the current repeat, numbered from `first_index`.
Partial* read_repeat(const Walk& walk, const Strided& src, int64_t first_index = 0) {
  static Partial lanes[REPEAT];
  std::fill_n(lanes, walk.lanes_per_repeat(), Partial());
  walk.pack(src, packed_a + 0);
  load(src.type, packed_a.values, values_a, walk.active());
  int size = src.size();
  bool has_junk = !is_defined(packed_a.junk, walk.active() * size);
  walk.for_each_lane([&](int64_t at, int64_t lane) {
    lanes[lane] = {values_a[at], first_index + lane,
                   has_junk ? junk_in(packed_a.junk + at * size, size) : Junk(0)};
  });
  return lanes;
}

void write_value(const Tensor& dst, int64_t offset, const Partial& result) {
  Bytes element = core->ub->write(dst, offset, dst.size());
  store(dst.type, &result.value, element.values, 1);
  std::fill_n(element.junk, dst.size(), result.junk);
  saturate(dst.type, element, 1);
}

void write_index(const Tensor& dst, int64_t offset, int bytes, const Partial& result) {
  Bytes element = core->ub->write(dst, offset, bytes);
  memcpy(element.values, &result.index, bytes);
  std::fill_n(element.junk, bytes, result.junk);
}

Type reduced_type(const Operand& src) {
  Type type = use(*src.tensor, "src").type;
  require_type(type, FLOATS, FLOATS);
  return type;
}

// The bytes of tmp for the results of the first round and, with an index, those of each later round.
int64_t rounds_scratch(Reduction kind, int64_t repeats, int size, bool with_index) {
  if (kind == Reduction::SUM) return round_up(repeats * size, BLOCK);
  int64_t results = 2 * repeats, bytes = round_up(results * size, BLOCK);
  while (with_index && results > 2) {
    results = 2 * ceil_div(results * size, REPEAT);
    bytes += round_up(results * size, BLOCK);
  }
  return bytes;
}

}  // namespace

void reduce_all(Call call, Reduction kind, Lanes lanes, const Local& to, Operand from, const Local& tmp,
                bool with_index) {
  issue(call, VECTOR);
  Type type = reduced_type(from);
  int size = size_of(type);
  Tensor dst = use(to, "dst", kind == Reduction::SUM ? size : 2 * size);
  Walk walk(lanes, size, INT32_MAX);
  walk.by_repeats();
  if (!walk.steps()) return;
  Strided src = walk.operand(from, "src", UINT16_MAX);
  // Here alone the repeats are added in order, with no scratch.
  bool is_sequential = kind == Reduction::SUM && soc.is_910b && walk.is_count_form();
  int64_t scratch_bytes = is_sequential ? 0 : rounds_scratch(kind, walk.steps(), size, with_index);
  Tensor scratch = claim_scratch(&tmp, {scratch_bytes, scratch_bytes});
  std::vector<Partial> repeats;
  for (int64_t width = walk.lanes_per_repeat(); walk.next();)
    repeats.push_back(tree(kind, type, read_repeat(walk, src, walk.step() * width), width));
  Partial result;
  if (is_sequential)
    for (const Partial& repeat : repeats) result = merged(kind, type, result, repeat);
  else
    result = tree(kind, type, repeats.data(), repeats.size());
  spoil_scratch(scratch, scratch_bytes);
  write_value(dst, 0, result);
  if (with_index) write_index(dst, size, size, result);
}

void reduce_repeats(Call call, Reduction kind, Lanes lanes, const Local& to, int64_t dst_stride, Operand from,
                    int order) {
  issue(call, VECTOR);
  Type type = reduced_type(from);
  if (kind == Reduction::SUM)
    order = ONLY_VALUE;
  else if (order >= ONLY_VALUE && !soc.is_910b)
    fault("unsupported", text("%s always writes both the value and the index", soc.name));
  int size = size_of(type), unit = order == ONLY_VALUE ? size : order == ONLY_INDEX ? 4 : 2 * size;
  Tensor dst = use(to, "dst", unit);
  require_range("dstRepStride", dst_stride, 0, UINT16_MAX);
  Walk walk(lanes, size);
  Strided src = walk.operand(from, "src", UINT16_MAX);
  while (walk.next()) {
    Partial result = tree(kind, type, read_repeat(walk, src), walk.lanes_per_repeat());
    int64_t offset = walk.step() * dst_stride * unit;
    if (order != ONLY_INDEX) write_value(dst, offset + (order == INDEX_VALUE ? size : 0), result);
    if (order != ONLY_VALUE)
      write_index(dst, offset + (order == VALUE_INDEX ? size : 0), order == ONLY_INDEX ? unit : size, result);
  }
}

void reduce_groups(Call call, Reduction kind, Lanes lanes, const Local& to, int64_t dst_stride, Operand from,
                   bool pairs) {
  issue(call, VECTOR);
  Type type = reduced_type(from);
  int64_t size = size_of(type), group = pairs ? 2 : BLOCK / size, groups = REPEAT / size / group;
  if (pairs && kind != Reduction::SUM) fault("unsupported", "pairs can only be summed");
  Tensor dst = use(to, "dst", std::min(groups * size, BLOCK));
  require_range("dstRepStride", dst_stride, 0, UINT16_MAX);
  Walk walk(lanes, size);
  Strided src = walk.operand(from, "src", UINT16_MAX);
  while (walk.next()) {
    Partial* repeat = read_repeat(walk, src);
    for (int64_t i = 0; i < groups; ++i) {
      Partial result = tree(kind, type, repeat + i * group, group);
      // Only ascend910b documents that a group with no active lane keeps its old result.
      if (result.index < 0 && soc.is_910b) continue;
      if (result.index < 0) result.junk = junk_from("a group with no active lane");
      write_value(dst, (walk.step() * dst_stride * groups + i) * size, result);
    }
  }
}

void reduce_axis(Call call, Reduction kind, const Local& to, const Local& from, const Local* tmp,
                 const uint32_t* shape, int axis, bool is_padded, bool reuses_source) {
  issue(call, VECTOR);
  Tensor dst = use(to, "dst"), src = use(from, "src");
  require_type(src.type, kind == Reduction::SUM ? types({F32}) : FLOATS, 0);
  int64_t size = src.size(), rows = shape[0], columns = shape[1], pitch = round_up(columns * size, BLOCK);
  if (!is_padded && pitch != columns * size)
    fault("alignment", "each row must be padded to a multiple of 32 bytes");
  require_range("the number of rows", rows, 1, INT32_MAX);
  require_range("the number of columns", columns, 1, INT32_MAX);
  require_inside(src, 0, rows * pitch);
  int64_t results = axis ? rows : columns;
  require_apart(dst, results * size, src, rows * pitch);
  Tensor scratch = claim_scratch(tmp, {0, reuses_source ? 0 : rows * pitch});
  std::vector<Partial> line(axis ? columns : rows);
  for (int64_t i = 0; i < results; ++i) {
    for (int64_t j = 0; j < int64_t(line.size()); ++j) {
      Bytes element = core->ub->read(src, axis ? i * pitch + j * size : j * pitch + i * size, size);
      line[j] = {load(src.type, element.values), j, junk_in(element.junk, size)};
    }
    write_value(dst, i * size, tree(kind, src.type, line.data(), line.size()));
  }
  reuses_source ? spoil_scratch(src, rows * pitch) : spoil_scratch(scratch, scratch.end - scratch.begin);
}

}  // namespace checker
