// The instructions that compute each lane on its own: arithmetic, logic, casts and the high-level functions.
#include <string_view>
#include <unordered_map>

#include "checker/functions.h"
#include "coarse.h"
#include "walk.h"

namespace checker {
namespace {

// `values_result` holds the destination's old values on entry, for an instruction that reads them.
using Loop = void (*)(int64_t count);

#define REAL(value)                                                                     \
  [](int64_t count) {                                                                   \
    for (int64_t i = 0; i < count; ++i) {                                               \
      [[maybe_unused]] double x = values_a[i], y = values_b[i], old = values_result[i]; \
      values_result[i] = (value);                                                       \
    }                                                                                   \
  }

struct Rule {
  enum Kind { NUMERIC, ACCUMULATING, MOVING, BITWISE } kind;
  Types on_910b, on_310p;
  Loop real;
  // Its result wraps.
  int64_t (*integer)(int64_t, int64_t) = nullptr;
};

#define INTEGER(value) [](int64_t x, [[maybe_unused]] int64_t y) -> int64_t { return (value); }

int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 ? base : 1) : 0;
  uint32_t result = 1;
  for (uint32_t square = base; exponent; exponent /= 2, square *= square) result *= exponent % 2 ? square : 1;
  return result;
}

const Rule& rule_of(const char* name) {
  constexpr auto NUMERIC = Rule::NUMERIC, ACCUMULATING = Rule::ACCUMULATING;
  constexpr Types SHIFTED = SHORTS | types({I32, U32}), WITH_I16 = FLOATS | types({I16}),
                  WITH_I32 = FLOATS | types({I32});
  static const Rule add{NUMERIC, ARITHMETIC, ARITHMETIC, REAL(x + y), INTEGER(x + y)};
  static const Rule mul{NUMERIC, ARITHMETIC, ARITHMETIC, REAL(x * y), INTEGER(x * y)};
  static const Rule max{NUMERIC, ARITHMETIC, ARITHMETIC, REAL(maximum(x, y))};
  static const Rule min{NUMERIC, ARITHMETIC, ARITHMETIC, REAL(minimum(x, y))};
  static const Rule multiply_add{ACCUMULATING, FLOATS, FLOATS, REAL(x * y + old)};
  static const Rule rectified{ACCUMULATING, FLOATS, FLOATS, REAL(maximum(x * old + y, 0))};
#define CHECKER_RULE(Name, half, single, value) {#Name, {NUMERIC, FLOATS, FLOATS, REAL(value)}},
  static const std::unordered_map<std::string_view, Rule> rules{
      {"Add", add},
      {"Adds", add},
      {"Mul", mul},
      {"Muls", mul},
      {"Max", max},
      {"Maxs", max},
      {"Min", min},
      {"Mins", min},
      {"Sub", {NUMERIC, ARITHMETIC, ARITHMETIC, REAL(x - y), INTEGER(x - y)}},
      {"Div", {NUMERIC, FLOATS, FLOATS, REAL(x / y)}},
      {"Exp", {NUMERIC, FLOATS, FLOATS, REAL(std::exp(x))}},
      {"Ln", {NUMERIC, FLOATS, FLOATS, REAL(std::log(x))}},
      {"Abs", {NUMERIC, FLOATS, FLOATS, REAL(std::fabs(x))}},
      {"Sqrt", {NUMERIC, FLOATS, FLOATS, REAL(std::sqrt(x))}},
      {"Rsqrt", {NUMERIC, FLOATS, FLOATS, REAL(1 / std::sqrt(x))}},
      {"Reciprocal", {NUMERIC, FLOATS, FLOATS, REAL(1 / x)}},
      {"Relu", {NUMERIC, WITH_I32, WITH_I32, REAL(maximum(x, 0))}},
      {"LeakyRelu", {NUMERIC, FLOATS, FLOATS, REAL(x < 0 ? x * y : x)}},
      {"AddRelu", {NUMERIC, WITH_I16, WITH_I16, REAL(maximum(x + y, 0))}},
      {"SubRelu", {NUMERIC, WITH_I16, WITH_I16, REAL(maximum(x - y, 0))}},
      {"Axpy", multiply_add},
      {"MulAddDst", multiply_add},
      {"MulAddRelu", rectified},
      {"FusedMulAddRelu", rectified},
      {"FusedMulAdd", {ACCUMULATING, FLOATS, FLOATS, REAL(x * old + y)}},
      {"And", {Rule::BITWISE, SHORTS, SHORTS, nullptr, INTEGER(x & y)}},
      {"Or", {Rule::BITWISE, SHORTS, SHORTS, nullptr, INTEGER(x | y)}},
      {"Not", {Rule::BITWISE, SHORTS, SHORTS, nullptr, INTEGER(~x)}},
      {"ShiftLeft", {NUMERIC, SHIFTED, 0, nullptr, INTEGER(uint64_t(x) << y)}},
      {"ShiftRight", {NUMERIC, SHIFTED, 0, nullptr, INTEGER(x >> y)}},
      {"Duplicate", {Rule::MOVING, WORDS | types({BF16}), WORDS, nullptr}},
      {"Copy", {Rule::MOVING, WORDS | types({BF16}), 0, nullptr}},
      {"Power", {NUMERIC, WITH_I32, WITH_I32, REAL(coarse::power(x, y)), integer_power}},
      {"Fmod", {NUMERIC, FLOATS, FLOATS, REAL(std::fmod(x, y))}},
      CHECKER_FUNCTIONS(CHECKER_RULE)};
#undef CHECKER_RULE
  return rules.at(name);
}

// A result bit is junk if the junk bits of the sources could change it.
void compute_bits(const Rule& rule, int64_t bytes, bool is_binary) {
  for (int64_t i = 0; i < bytes; ++i) {
    Junk x_junk = packed_a.junk[i], y_junk = is_binary ? packed_b.junk[i] : 0;
    int64_t x = packed_a.values[i], y = packed_b.values[i];
    packed_result.values[i] = rule.integer(x, y);
    unsigned open =
        x_junk | y_junk ? rule.integer(x | x_junk, y | y_junk) ^ rule.integer(x & ~x_junk, y & ~y_junk) : 0;
    packed_result.junk[i] = junk_bits(x_junk ?: y_junk, open & ALL_BITS);
  }
}

void compute_numbers(const Rule& rule, int64_t count, Type type, Type source, bool is_binary) {
  int size = size_of(type);
  load(source, packed_a.values, values_a, count);
  if (is_binary) load(source, packed_b.values, values_b, count);
  if (rule.kind == Rule::ACCUMULATING) load(type, packed_result.values, values_result, count);
  if (rule.integer && !is_float(type)) {
    for (int64_t i = 0; i < count; ++i) {
      // The surplus bytes of this little-endian store are overwritten by the next.
      int64_t result = rule.integer(values_a[i], is_binary ? values_b[i] : 0);
      memcpy(packed_result.values + i * size, &result, sizeof(result));
    }
  } else {
    rule.real(count);
    store(type, values_result, packed_result.values, count);
  }
  spread_junk(packed_result + 0, size, packed_a + 0, size_of(source), count, rule.kind == Rule::ACCUMULATING);
  if (is_binary) spread_junk(packed_result + 0, size, packed_b + 0, size_of(source), count, true);
  saturate(type, packed_result + 0, count);
}

// The documented exception to the rule that no repeat reads an earlier one's result.
bool may_accumulate(const char* name, Type type, const Operand& dst, const Operand& b) {
  if (!(types({F16, I32, F32}) >> type & 1) || (dst.repeat_stride && b.repeat_stride)) return false;
  for (std::string_view allowed : {"Add", "Sub", "Mul", "Max", "Min", "AddRelu", "SubRelu"})
    if (allowed == name) return true;
  return false;
}

void run_elementwise(const Lanes& lanes, const Operand& to, const Operand& a, const Operand& b) {
  const char* name = current_call.name;
  const Rule& rule = rule_of(name);
  Type type = use(*to.tensor, "dst").type, source = a.tensor ? use(*a.tensor, "src0").type : type;
  require_type(type, rule.on_910b, rule.on_310p);
  if (source != type && (source != F16 || type != F32))
    fault("unsupported", text("there is no form from %s to %s", name_of(source), name_of(type)));
  if (!strncmp(name, "Shift", 5)) require_range("the shift", load(type, b.scalar), 0, 8 * size_of(type));
  Walk walk(lanes, size_of(type));
  bool is_copy = !strcmp(name, "Copy");
  if (is_copy && core->mask_counts) walk.count_each(lanes.repeats);
  int64_t widest_stride = is_copy ? 4095 : 255;
  Strided dst = walk.operand(to, "dst", widest_stride);
  bool is_binary = b.tensor || b.scalar, accumulates = may_accumulate(name, type, to, b);
  for (const Operand* src : {&a, &b})
    if (src->tensor) walk.operand(*src, src == &a ? "src0" : "src1", widest_stride);
  while (walk.next()) {
    walk.pack(a, source, "src0", packed_a + 0);
    if (is_binary) walk.pack(b, source, "src1", packed_b + 0, accumulates);
    if (rule.kind == Rule::ACCUMULATING) walk.pack(dst, packed_result + 0, true);
    walk.require_same_or_apart(dst, a);
    walk.require_same_or_apart(dst, b);
    if (rule.kind == Rule::BITWISE)
      compute_bits(rule, walk.active() * dst.size(), is_binary);
    else if (rule.kind != Rule::MOVING)
      compute_numbers(rule, walk.active(), type, source, is_binary);
    walk.unpack((rule.kind == Rule::MOVING ? packed_a : packed_result) + 0, dst);
  }
}

void require_cast(Type from, Type to, Rounding mode) {
  constexpr int PLAIN = 1 << NONE, FIVE = 1 << RINT | 1 << FLOOR | 1 << CEIL | 1 << ROUND | 1 << TRUNC,
                ANY = 0x7f;
  static constexpr struct {
    Type from, to;
    int on_910b, on_310p;
  } pairs[] = {{F16, F32, PLAIN, PLAIN},
               {I8, F16, PLAIN, PLAIN},
               {U8, F16, PLAIN, PLAIN},
               {I32, I16, PLAIN, PLAIN},
               {F32, F16, ANY, PLAIN | 1 << ODD},
               {F16, I32, FIVE, FIVE},
               {F32, I32, FIVE, FIVE},
               {I32, F32, FIVE | PLAIN, PLAIN},
               {I16, F16, FIVE | PLAIN, PLAIN},
               {F16, I16, FIVE, 1 << RINT},
               {F16, I8, FIVE | PLAIN, (FIVE | PLAIN) & ~(1 << RINT)},
               {F16, U8, FIVE | PLAIN, (FIVE | PLAIN) & ~(1 << RINT)},
               {BF16, F32, PLAIN, 0},
               {I16, F32, PLAIN, 0},
               {I32, I64, PLAIN, 0},
               {I64, I32, PLAIN, 0},
               {F32, BF16, FIVE, 0},
               {F32, I16, FIVE, 0},
               {F32, F32, FIVE, 0},
               {BF16, I32, FIVE, 0},
               {I64, F32, FIVE, 0},
               {F32, I64, FIVE, 0},
               {I32, F16, ANY, ANY}};
  static constexpr const char* names[] = {"NONE", "RINT", "FLOOR", "CEIL", "ROUND", "TRUNC", "ODD"};
  int modes = 0;
  for (auto& pair : pairs)
    if (pair.from == from && pair.to == to) modes = soc.is_910b ? pair.on_910b : pair.on_310p;
  std::string lacking = text("%s has no cast from %s to %s", soc.name, name_of(from), name_of(to)), allowed;
  if (!modes) fault("unsupported", lacking, from == to ? "" : "it may take two steps, through half or float");
  require_range("the rounding mode", mode, NONE, ODD);
  if (modes >> mode & 1) return;
  for (int other = NONE; other <= ODD; ++other)
    if (modes >> other & 1) allowed += text(" CAST_%s", names[other]);
  fault("unsupported", lacking + " with CAST_" + names[mode], "it has" + allowed);
}

}  // namespace

void elementwise(Call call, Lanes lanes, Operand dst, Operand a, Operand b) {
  issue(call, VECTOR);
  run_elementwise(lanes, dst, a, b);
}

void math(Call call, const Local& to, Operand a, Operand b, const Local* tmp, int64_t count,
          bool reuses_source) {
  issue(call, VECTOR);
  std::string_view name = call.name;
  Tensor dst = use(to, "dst");
  require_type(dst.type, rule_of(call.name).on_910b, rule_of(call.name).on_310p);
  int64_t bytes = count * dst.size();
  Tensor scratch = claim_scratch(
      tmp, name == "Power" ? scratch_of_power(count, dst.size(), dst.type == I32, !a.tensor || !b.tensor)
                           : scratch_of_function(call.name, count, dst.size(), reuses_source));
  int64_t scratch_bytes = scratch.end - scratch.begin;
  require_apart(scratch, scratch_bytes, dst, bytes);
  bool works_in_place = name == "Gelu" || name == "Round" || name == "Trunc" || name.substr(0, 3) == "Log";
  for (const Local* src : {a.tensor, b.tensor}) {
    if (!src) continue;
    if (!works_in_place) require_apart(dst, bytes, use(*src, "src"), bytes);
    require_apart(scratch, scratch_bytes, use(*src, "src"), bytes);
  }
  run_elementwise({Lanes::COUNT, count, 1, nullptr}, {&to}, a, b);
  if (name == "Sin" || name == "Cos" || name == "Tan")
    for (int64_t i = 0; i < count; ++i)
      if (std::fabs(values_a[i]) > 65504 && std::isfinite(values_a[i]) && !packed_a.junk[i * dst.size()])
        warn("range", "an argument is beyond 65504, where the device's result is not documented");
  spoil_scratch(scratch, scratch_bytes);
  if (reuses_source && dst.type == F32 && (name == "Sin" || name == "Cos"))
    spoil_scratch(use(*a.tensor, "src"), bytes);
}

void set_dequant_scale(float scale) { core->dequant_scale = scale; }

void cast(Call call, Lanes lanes, Operand to, Operand from, int given_mode) {
  issue(call, VECTOR);
  Type type = use(*to.tensor, "dst").type, source = use(*from.tensor, "src").type;
  Rounding mode = Rounding(given_mode);
  require_cast(source, type, mode);
  bool is_scaled = source == I32 && type == F16;
  if (is_scaled && !core->dequant_scale)
    fault("unsupported", "a cast from int32_t to half needs SetDeqScale first");
  Walk walk(lanes, std::max(size_of(type), size_of(source)));
  Strided dst = walk.operand(to, "dst"), src = walk.operand(from, "src");
  if (dst.size() != src.size() && dst.floor < src.end && src.floor < dst.end) walk.by_repeats();
  while (walk.next()) {
    int64_t count = walk.active();
    walk.pack(src, packed_a + 0);
    walk.require_same_or_apart(dst, from);
    load(source, packed_a.values, values_a, count);
    double *first = values_a, *last = values_a + count;
    if (is_scaled)
      std::for_each(first, last, [](double& x) { x *= *core->dequant_scale; });
    else if (type == source || !is_float(type))
      std::for_each(first, last, [=](double& x) { x = rounded_to_integer(x, mode); });
    else if (mode > RINT)
      std::for_each(first, last, [=](double& x) { x = rounded(type, x, mode); });
    store(type, values_a, packed_result.values, count);
    spread_junk(packed_result + 0, dst.size(), packed_a + 0, src.size(), count, false);
    saturate(type, packed_result + 0, count);
    walk.unpack(packed_result + 0, dst);
  }
}

// CreateVecIndex, which has no step, stores its first block from the scalar pipe and by way of float.
void count_from(Call call, Lanes lanes, Operand to, const void* first, const void* given_step) {
  current_call = call;
  if (!given_step && sync_mode == Sync::EXPLICIT && (lanes.form != Lanes::COUNT || lanes.count > 0)) {
    core->order.issue(SCALAR);
    Tensor stored = use(*to.tensor, "dst");
    core->ub->write(stored, 0, stored.size());
    core->order.wait(VECTOR, core->order.signal(SCALAR));
  }
  issue(call, VECTOR);
  Type type = use(*to.tensor, "dst").type;
  require_type(type, ARITHMETIC, ARITHMETIC);
  double start = load(type, first), step = given_step ? load(type, given_step) : 1;
  if (step < 0) fault("unsupported", text("the difference is %g, and must not be negative", step));
  if (given_step) require_range("the count", lanes.count, 1, INT32_MAX);
  Walk walk(lanes, size_of(type));
  Strided dst = walk.operand(to, "dst");
  while (walk.next()) {
    walk.for_each_lane([&](int64_t at, int64_t lane) {
      int64_t position = walk.step() * walk.lanes_per_repeat() + lane, in_block = position % 8;
      values_a[at] = start + step * position;
      if (given_step || type != I32) return;
      double through_float = double(float(start) + float(in_block)) + (position - in_block);
      if (std::exchange(values_a[at], through_float) != through_float)
        warn("range", "the first values pass through float, which rounds them; count from 0, then use Adds");
    });
    store(type, values_a, packed_result.values, walk.active());
    std::fill_n(packed_result.junk, walk.active() * dst.size(), 0);
    walk.unpack(packed_result + 0, dst);
  }
}

}  // namespace checker
