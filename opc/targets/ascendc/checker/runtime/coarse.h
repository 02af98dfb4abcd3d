// The high-level functions that the toolkit computes by short formulas in float, with the same errors.
#pragma once

#include <algorithm>
#include <cmath>

namespace checker::coarse {

inline float exponential(float x) { return float(std::exp(double(x))); }

// The difference cancels near 0.
inline float tanh(float x) {
  const float grown = exponential(2 * std::clamp(x, -8.8f, 8.8f));
  return (grown - 1) / (grown + 1);
}

inline float atan_series(float x, int terms) {
  float sum = 0;
  for (int k = terms - 1; k >= 0; --k) sum = sum * (x * x) + (k % 2 ? -1.0f : 1.0f) / float(2 * k + 1);
  return sum * x;
}

// Each series, about a multiple of pi/8, is too large away from its centre. So the least of them is taken.
inline float atan(float x) {
  constexpr float EIGHTH = M_PI / 8, TAN_EIGHTH = M_SQRT2 - 1;
  auto turned = [](float slope, float by) { return std::fabs((slope - by) / (slope * by + 1)); };
  const float slope = std::min(std::fabs(x), 1e4f), steep = turned(slope, 1);
  const float angle = std::min({atan_series(slope, 5), atan_series(turned(slope, TAN_EIGHTH), 5) + EIGHTH,
                                atan_series(steep, 5) + 2 * EIGHTH,
                                atan_series(turned(steep, TAN_EIGHTH), 7) + 3 * EIGHTH});
  return std::copysign(angle, x);
}

// The logarithm's rounding is multiplied by the exponent. Signs and special cases are those of pow.
inline float power(float x, float y) {
  const double exact = std::pow(double(x), double(y));
  if (!std::isfinite(x) || !std::isfinite(y) || x == 0 || std::isnan(exact)) return float(exact);
  return std::copysign(exponential(y * float(std::log(std::fabs(double(x))))), float(exact));
}

}  // namespace checker::coarse
