// What a kernel returns.
#pragma once

#include <stdint.h>

namespace aicpu {

constexpr uint32_t KERNEL_STATUS_OK = 0, KERNEL_STATUS_PARAM_INVALID = 1, KERNEL_STATUS_INNER_ERROR = 2,
                   KERNEL_STATUS_TIMEOUT = 3, KERNEL_STATUS_PROTOBUF_ERROR = 4, KERNEL_STATUS_SHARDER_ERROR = 5;

}  // namespace aicpu
