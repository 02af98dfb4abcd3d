// The base class of kernels, and their registration.
#pragma once

#include "cpu_context.h"

namespace aicpu {

class CpuKernel {
 public:
  virtual ~CpuKernel() = default;
  virtual uint32_t Compute(CpuKernelContext& ctx) = 0;
};

bool AddKernel(const char* type, CpuKernel* (*create)());

}  // namespace aicpu

// `type` becomes part of a name, so as with the vendor's macro it must be an identifier and not a literal.
#define REGISTER_CPU_KERNEL(type, kernel) \
  [[maybe_unused]] static const bool has_kernel_##type = AddKernel(type, []() -> CpuKernel* { return new kernel; })
