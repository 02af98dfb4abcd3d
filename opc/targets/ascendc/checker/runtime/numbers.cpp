#include "numbers.h"

#include <limits>

#include "checker/float16.h"

namespace checker {
namespace {

template <class T>
struct Native {
  static double to(T value) { return value; }
  static T from(double value) {
    using Limits = std::numeric_limits<T>;
    if (!Limits::is_integer) return T(value);
    return value != value                   ? 0
           : value <= double(Limits::min()) ? Limits::min()
           : value >= double(Limits::max()) ? Limits::max()
                                            : T(value);
  }
};

template <class Visit>
void with_format(Type type, Visit visit) {
  switch (type) {
    case F32: return visit(Native<float>());
    case F16: return visit(Format16<10>());
    case BF16: return visit(Format16<7>());
    case F64: return visit(Native<double>());
    case I8: return visit(Native<int8_t>());
    case I16: return visit(Native<int16_t>());
    case U16: return visit(Native<uint16_t>());
    case I32: return visit(Native<int32_t>());
    case U32: return visit(Native<uint32_t>());
    case I64: return visit(Native<int64_t>());
    case U64: return visit(Native<uint64_t>());
    default: return visit(Native<uint8_t>());
  }
}

}  // namespace

void load(Type type, const void* from, double* to, int64_t count) {
  with_format(type, [=](auto format) {
    using Stored = decltype(format.from(0));
    for (int64_t i = 0; i < count; ++i)
      to[i] = format.to(read_as<Stored>((const char*)from + i * sizeof(Stored)));
  });
}

void store(Type type, const double* from, void* to, int64_t count) {
  with_format(type, [=](auto format) {
    for (int64_t i = 0; i < count; ++i) {
      auto stored = format.from(from[i]);
      std::memcpy((char*)to + i * sizeof(stored), &stored, sizeof(stored));
    }
  });
}

double rounded_to_integer(double value, Rounding mode) {
  switch (mode) {
    case FLOOR: return std::floor(value);
    case CEIL: return std::ceil(value);
    case ROUND: return std::round(value);
    case TRUNC: return std::trunc(value);
    default: return std::nearbyint(value);
  }
}

double rounded(Type type, double value, Rounding mode) {
  if (!is_float(type)) value = rounded_to_integer(value, mode);
  uint64_t bits = 0;
  store(type, &value, &bits, 1);
  double nearest = load(type, &bits);
  if (mode <= RINT || !is_float(type) || nearest == value || value != value) return nearest;
  // The two neighbours of an inexact value have consecutive bits.
  uint64_t inner = bits - (std::fabs(nearest) > std::fabs(value)), outer = inner + 1;
  double toward = load(type, &inner), away = load(type, &outer);
  switch (mode) {
    case FLOOR: return value < 0 ? away : toward;
    case CEIL: return value < 0 ? toward : away;
    case ROUND: return value - toward == away - value ? away : nearest;
    case ODD: return inner & 1 ? toward : away;
    default: return toward;
  }
}

}  // namespace checker
