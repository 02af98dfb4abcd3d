// The Cube unit of ascend910b, and the kernel types that start it.
#pragma once

#include "copies.h"
#include "cube_abi.h"

// Each is 10 times the Cube cores of a block, plus its vector cores.
enum KernelMetaType {
  KERNEL_TYPE_AIV_ONLY = 1,
  KERNEL_TYPE_MIX_AIV_1_0 = 1,
  KERNEL_TYPE_AICORE = 1,
  KERNEL_TYPE_VECTORCORE = 1,
  KERNEL_TYPE_MIX_AICORE = 1,
  KERNEL_TYPE_MIX_VECTOR_CORE = 1,
  KERNEL_TYPE_AIC_ONLY = 10,
  KERNEL_TYPE_MIX_AIC_1_0 = 10,
  KERNEL_TYPE_MIX_AIC_1_1 = 11,
  KERNEL_TYPE_MIX_AIC_1_2 = 12
};

namespace checker {
// It is initialised when the library is loaded, and so before the launch that needs it.
template <int64_t key, KernelMetaType type>
inline const bool is_declared = declare_crew(key, {type / 10, type % 10});
}  // namespace checker

#define KERNEL_TASK_TYPE(key, type) (void)&::checker::is_declared<(key), type>
#define KERNEL_TASK_TYPE_DEFAULT(type) KERNEL_TASK_TYPE(-1, type)

// Kernels name it in branches for other types. No call here takes it.
struct int4b_t {
  uint8_t bits;
};

namespace AscendC {

using ::int4b_t;
constexpr int32_t BLOCK_CUBE = 16;

template <class T>
struct LoadData3DParamsV2 : ImageWindow {
  T padValue{};
  LoadData3DParamsV2() {}
  LoadData3DParamsV2(const uint8_t* pads, uint32_t height, uint32_t width, uint32_t channels,
                     uint32_t columns, uint32_t rows, uint32_t first_column, uint32_t first_row,
                     uint32_t stride_w, uint32_t stride_h, uint32_t filter_w, uint32_t filter_h,
                     uint32_t dilation_w, uint32_t dilation_h, bool turns, bool small_k, T value,
                     bool wider = false, bool higher = false, bool from_right = false)
      : ImageWindow{{pads[0], pads[1], pads[2], pads[3]},
                    height,
                    width,
                    channels,
                    columns,
                    rows,
                    first_column,
                    first_row,
                    stride_w,
                    stride_h,
                    filter_w,
                    filter_h,
                    dilation_w,
                    dilation_h,
                    turns,
                    small_k,
                    wider,
                    higher,
                    from_right},
        padValue(value) {}
};

template <class T>
struct InitConstValueParams {
  uint32_t repeatTimes = 0, blockNum = 0, dstGap = 0;
  T initValue{};
  InitConstValueParams() {}
  InitConstValueParams(uint32_t repeats, uint32_t blocks, uint32_t gap, T value)
      : repeatTimes(repeats), blockNum(blocks), dstGap(gap), initValue(value) {}
};

enum class CO2Layout : uint8_t { NZ, ROW_MAJOR };
struct FixpipeConfig {
  CO2Layout format;
};
inline constexpr FixpipeConfig CFG_NZ{CO2Layout::NZ}, CFG_ROW_MAJOR{CO2Layout::ROW_MAJOR};
enum class HF32Mode : uint8_t { DISABLE, ENABLE };

template <class T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Nd2NzParams& p, CHECKER_SITE) {
  checker::copy_to_fractals(CHECKER_CALL, dst.view, src.view, p);
}
inline void DataCopy(const LocalTensor<float>& dst, const LocalTensor<half>& src, const DataCopyParams& p,
                     CHECKER_SITE) {
  checker::load_bias(
      CHECKER_CALL, dst.view, src.view,
      {checker::Bursts::BLOCKS, p.blockCount, p.blockLen * int64_t(ONE_BLK_SIZE), p.srcStride, p.dstStride});
}

template <class T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData2DParams& p, CHECKER_SITE) {
  checker::load_fractals(CHECKER_CALL, dst.view, src.view, p);
}
template <class T>
void LoadData(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const LoadData2DParams& p,
              CHECKER_SITE) {
  checker::load_fractals(CHECKER_CALL, dst.view, src.view, p);
}
template <class T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData3DParamsV2<T>& p,
              CHECKER_SITE) {
  checker::load_window(CHECKER_CALL, dst.view, src.view, p, &p.padValue);
}
template <class T>
void LoadDataWithTranspose(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                           const LoadData2dTransposeParams& p, CHECKER_SITE) {
  checker::load_squares(CHECKER_CALL, dst.view, src.view, p);
}

template <class T>
void Fill(const LocalTensor<T>& dst, const InitConstValueParams<T>& p, CHECKER_SITE) {
  checker::fill_blocks(CHECKER_CALL, dst.view, p.repeatTimes, p.blockNum, p.dstGap, &p.initValue);
}
template <class T>
void InitConstValue(const LocalTensor<T>& dst, const InitConstValueParams<T>& p, CHECKER_SITE) {
  checker::fill_blocks(CHECKER_CALL, dst.view, p.repeatTimes, p.blockNum, p.dstGap, &p.initValue);
}

template <class C, class A, class B>
void Mmad(const LocalTensor<C>& c, const LocalTensor<A>& a, const LocalTensor<B>& b, const MmadParams& p,
          CHECKER_SITE) {
  checker::multiply(CHECKER_CALL, c.view, a.view, b.view, nullptr, p);
}
template <class C, class A, class B, class Bias>
void Mmad(const LocalTensor<C>& c, const LocalTensor<A>& a, const LocalTensor<B>& b,
          const LocalTensor<Bias>& bias, const MmadParams& p, CHECKER_SITE) {
  checker::multiply(CHECKER_CALL, c.view, a.view, b.view, &bias.view, p);
}
inline void SetHF32Mode(bool rounds, CHECKER_SITE) { checker::set_hf32(CHECKER_CALL, rounds); }
inline void SetHF32Mode(HF32Mode mode, CHECKER_SITE) { SetHF32Mode(mode == HF32Mode::ENABLE, site); }
// The order in which Mmad walks its result changes only its speed.
inline void SetMMRowMajor() {}
inline void SetMMColumnMajor() {}

#define CHECKER_FIXPIPE(Dst, ...)                                                                        \
  template <class T, class U, const FixpipeConfig& config = CFG_ROW_MAJOR>                               \
  void Fixpipe(const Dst<T>& dst, const LocalTensor<U>& src, const FixpipeParamsV220& p, CHECKER_SITE) { \
    checker::fixpipe(CHECKER_CALL, __VA_ARGS__, src.view, nullptr, p,                                    \
                     config.format == CO2Layout::ROW_MAJOR);                                             \
  }                                                                                                      \
  template <class T, class U, const FixpipeConfig& config = CFG_ROW_MAJOR>                               \
  void Fixpipe(const Dst<T>& dst, const LocalTensor<U>& src, const LocalTensor<uint64_t>& scales,        \
               const FixpipeParamsV220& p, CHECKER_SITE) {                                               \
    checker::fixpipe(CHECKER_CALL, __VA_ARGS__, src.view, &scales.view, p,                               \
                     config.format == CO2Layout::ROW_MAJOR);                                             \
  }
CHECKER_FIXPIPE(GlobalTensor, &dst.view, nullptr)
CHECKER_FIXPIPE(LocalTensor, nullptr, &dst.view)

template <class T>
void SetFixPipeConfig(const LocalTensor<T>&, bool isUnitFlag = false, CHECKER_SITE) {
  if (isUnitFlag) checker::clear_unit_flags(CHECKER_CALL);
}

}  // namespace AscendC
