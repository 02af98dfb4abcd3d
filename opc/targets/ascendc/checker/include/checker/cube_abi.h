// The parameters of the Cube's calls, which the runtime reads as they are. Their fields are wider than the
// device's, so that a value which would be cut short there is reported here.
#pragma once

#include "abi.h"

enum QuantMode_t { NoQuant, F322F16, F322BF16, DEQF16, VDEQF16, QF322B8_PRE, VQF322B8_PRE, REQ8, VREQ8 };

namespace AscendC {

struct Nd2NzParams {
  uint32_t ndNum = 0, nValue = 0, dValue = 0, srcNdMatrixStride = 0, srcDValue = 0;
  uint32_t dstNzC0Stride = 0, dstNzNStride = 0, dstNzMatrixStride = 0;
  Nd2NzParams() {}
  Nd2NzParams(uint32_t matrices, uint32_t rows, uint32_t columns, uint32_t src_matrix, uint32_t src_row,
              uint32_t dst_column, uint32_t dst_row, uint32_t dst_matrix)
      : ndNum(matrices),
        nValue(rows),
        dValue(columns),
        srcNdMatrixStride(src_matrix),
        srcDValue(src_row),
        dstNzC0Stride(dst_column),
        dstNzNStride(dst_row),
        dstNzMatrixStride(dst_matrix) {}
};

struct LoadData2DParams {
  uint32_t startIndex = 0, repeatTimes = 0, srcStride = 0, sid = 0, dstGap = 0;
  bool ifTranspose = false;
  uint32_t addrMode = 0;
  LoadData2DParams() {}
  LoadData2DParams(uint32_t start, uint32_t repeats, uint32_t stride, uint32_t sid, uint32_t gap, bool turns,
                   uint32_t mode)
      : startIndex(start),
        repeatTimes(repeats),
        srcStride(stride),
        sid(sid),
        dstGap(gap),
        ifTranspose(turns),
        addrMode(mode) {}
};
using LoadData2dParams = LoadData2DParams;

struct LoadData2dTransposeParams {
  uint32_t startIndex = 0, repeatTimes = 0, srcStride = 0, dstGap = 0, dstFracGap = 0, addrMode = 0;
  LoadData2dTransposeParams() {}
  LoadData2dTransposeParams(uint32_t start, uint32_t repeats, uint32_t stride, uint32_t gap,
                            uint32_t inner_gap, uint32_t mode = 0)
      : startIndex(start),
        repeatTimes(repeats),
        srcStride(stride),
        dstGap(gap),
        dstFracGap(inner_gap),
        addrMode(mode) {}
};

// LoadData3DParamsV2 without its type.
struct ImageWindow {
  uint32_t padList[4] = {}, l1H = 0, l1W = 0, channelSize = 0;
  uint32_t kExtension = 0, mExtension = 0, kStartPt = 0, mStartPt = 0;
  uint32_t strideW = 1, strideH = 1, filterW = 1, filterH = 1, dilationFilterW = 1, dilationFilterH = 1;
  bool enTranspose = false, enSmallK = false, filterSizeW = false, filterSizeH = false, fMatrixCtrl = false;
};

struct MmadParams {
  uint32_t m = 0, n = 0, k = 0, unitFlag = 0;
  bool cmatrixSource = false, cmatrixInitVal = true, kDirectionAlign = false;
  MmadParams() {}
  MmadParams(uint32_t m, uint32_t n, uint32_t k, uint32_t unit_flag, bool from_bias, bool from_zero)
      : m(m), n(n), k(k), unitFlag(unit_flag), cmatrixSource(from_bias), cmatrixInitVal(from_zero) {}
};

struct FixpipeParamsV220 {
  uint32_t nSize = 0, mSize = 0, srcStride = 0;
  uint64_t dstStride = 0;
  bool reluEn = false;
  QuantMode_t quantPre = NoQuant;
  uint64_t deqScalar = 0;
  uint32_t ndNum = 1, srcNdStride = 0, dstNdStride = 0, unitFlag = 0;
  bool isChannelSplit = false;
  FixpipeParamsV220() {}
  FixpipeParamsV220(uint32_t columns, uint32_t rows, uint32_t src_stride, uint64_t dst_stride, bool relu,
                    QuantMode_t mode = NoQuant, uint64_t scale = 0, uint32_t matrices = 1,
                    uint32_t src_matrix = 0, uint32_t dst_matrix = 0, uint32_t unit_flag = 0,
                    bool splits = false)
      : nSize(columns),
        mSize(rows),
        srcStride(src_stride),
        dstStride(dst_stride),
        reluEn(relu),
        quantPre(mode),
        deqScalar(scale),
        ndNum(matrices),
        srcNdStride(src_matrix),
        dstNdStride(dst_matrix),
        unitFlag(unit_flag),
        isChannelSplit(splits) {}
};

}  // namespace AscendC

namespace checker {

void copy_to_fractals(Call, const Local& dst, const Global& src, const AscendC::Nd2NzParams&);
void load_bias(Call, const Local& dst, const Local& src, Bursts);
void load_fractals(Call, const Local& dst, const Local& src, const AscendC::LoadData2DParams&);
void load_fractals(Call, const Local& dst, const Global& src, const AscendC::LoadData2DParams&);
void load_squares(Call, const Local& dst, const Local& src, const AscendC::LoadData2dTransposeParams&);
void load_window(Call, const Local& dst, const Local& src, const AscendC::ImageWindow&, const void* padding);
void fill_blocks(Call, const Local& dst, int64_t repeats, int64_t blocks, int64_t gap, const void* value);
void multiply(Call, const Local& c, const Local& a, const Local& b, const Local* bias,
              const AscendC::MmadParams&);
void set_hf32(Call, bool);
void clear_unit_flags(Call);
// One of `global` and `local` is the destination. `scales` has one for each column.
void fixpipe(Call, const Global* global, const Local* local, const Local& src, const Local* scales,
             const AscendC::FixpipeParamsV220&, bool is_row_major);

}  // namespace checker
