// The tiling of Pad and UnPad. The toolkit's structs have more fields, which only its own calls read.
#pragma once

#include <stdint.h>

namespace AscendC::tiling {

struct alignas(8) PadTiling {
  uint32_t srcHeight = 0, srcWidth = 0, srcOriWidth = 0;
};

struct alignas(8) UnPadTiling {
  uint32_t srcHeight = 0, srcWidth = 0;
};

}  // namespace AscendC::tiling
