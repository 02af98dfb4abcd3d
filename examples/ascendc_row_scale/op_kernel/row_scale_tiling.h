#pragma once

#include <cstdint>

struct RowScaleTiling {
  uint32_t rows;
  uint32_t columns;
  uint32_t rowsPerCore;
  float epsilon;
};
