// y = x / (the largest magnitude in x's row + epsilon), one row at a time.
#include "kernel_operator.h"
#include "row_scale_tiling.h"

using namespace AscendC;

template <HardEvent event>
__aicore__ inline void Order() {
  TEventID id = GetTPipePtr()->FetchEventID(event);
  SetFlag<event>(id);
  WaitFlag<event>(id);
}

class RowScale {
 public:
  __aicore__ inline RowScale(TPipe& pipe, GM_ADDR x, GM_ADDR y, const RowScaleTiling& tiling) : tiling(tiling) {
    xGm.SetGlobalBuffer((__gm__ float*)x, tiling.rows * tiling.columns);
    yGm.SetGlobalBuffer((__gm__ float*)y, tiling.rows * tiling.columns);
    uint32_t rowBytes = tiling.columns * sizeof(float);
    pipe.InitBuffer(inQueue, 2, rowBytes);
    pipe.InitBuffer(outQueue, 2, rowBytes);
    pipe.InitBuffer(workBuffer, rowBytes);
    pipe.InitBuffer(peakBuffer, 32);
  }

  __aicore__ inline void Process() {
    uint32_t first = GetBlockIdx() * tiling.rowsPerCore;
    for (uint32_t row = first; row < first + tiling.rowsPerCore && row < tiling.rows; ++row) {
      CopyIn(row);
      Compute();
      CopyOut(row);
    }
  }

 private:
  __aicore__ inline void CopyIn(uint32_t row) {
    LocalTensor<float> x = inQueue.AllocTensor<float>();
    DataCopy(x, xGm[row * tiling.columns], tiling.columns);
    inQueue.EnQue(x);
  }

  __aicore__ inline void Compute() {
    LocalTensor<float> x = inQueue.DeQue<float>();
    LocalTensor<float> y = outQueue.AllocTensor<float>();
    LocalTensor<float> peak = peakBuffer.Get<float>();
    Abs(y, x, tiling.columns);
    PipeBarrier<PIPE_V>();
    ReduceMax(peak, y, workBuffer.Get<float>(), tiling.columns);
    Order<HardEvent::V_S>();
    float scale = 1.0f / (peak.GetValue(0) + tiling.epsilon);
    Order<HardEvent::S_V>();
    Muls(y, x, scale, tiling.columns);
    outQueue.EnQue(y);
    inQueue.FreeTensor(x);
  }

  __aicore__ inline void CopyOut(uint32_t row) {
    LocalTensor<float> y = outQueue.DeQue<float>();
    DataCopy(yGm[row * tiling.columns], y, tiling.columns);
    outQueue.FreeTensor(y);
  }

  const RowScaleTiling& tiling;
  GlobalTensor<float> xGm, yGm;
  TQue<TPosition::VECIN, 1> inQueue;
  TQue<TPosition::VECOUT, 1> outQueue;
  TBuf<TPosition::VECCALC> workBuffer, peakBuffer;
};

extern "C" __global__ __aicore__ void row_scale(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling) {
  REGISTER_TILING_DEFAULT(RowScaleTiling);
  GET_TILING_DATA(data, tiling);
  TPipe pipe;
  RowScale(pipe, x, y, data).Process();
}
