// Running the kernel that is registered for a node's type.
#pragma once

#include "cpu_kernel.h"

namespace aicpu {

class CpuKernelRegister {
 public:
  static CpuKernelRegister& Instance();
  uint32_t RunCpuKernel(CpuKernelContext& ctx);
};

}  // namespace aicpu
