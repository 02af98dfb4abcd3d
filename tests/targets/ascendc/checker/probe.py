"""Many small kernels in one build: an operator whose tiling key picks a case."""

from functools import cache
from textwrap import dedent

import numpy as np

from opc.targets.ascendc.checker import Project, Spec

HOST = """
#include "register/op_def_registry.h"
static ge::graphStatus Tile(gert::TilingContext* context) {
  context->SetTilingKey(*context->GetAttrs()->GetInt(0));
  context->SetBlockDim(*context->GetAttrs()->GetInt(1));
  context->GetWorkspaceSizes(1)[0] = 1024;
  return ge::GRAPH_SUCCESS;
}
namespace ops {
struct Probe : OpDef {
  Probe(const char* name) : OpDef(name) {
    Input("x"), Input("w"), Output("y"), Attr("key").Int(), Attr("blocks").Int();
    AICore().SetTiling(Tile).AddConfig("ascend910b").AddConfig("ascend310p");
  }
};
OP_ADD(Probe);
}
"""

PRELUDE = """
#include "kernel_operator.h"
using namespace AscendC;
using In = TQue<TPosition::VECIN, 1>;
using Out = TQue<TPosition::VECOUT, 1>;
template <class T = float> GlobalTensor<T> gm(GM_ADDR address) {
  GlobalTensor<T> tensor;
  tensor.SetGlobalBuffer((T*)address);
  return tensor;
}
template <class T = float> LocalTensor<T> fresh(int count = 64) {
  TBuf<> buffer;
  GetTPipePtr()->InitBuffer(buffer, count * sizeof(T));
  return buffer.Get<T>();
}
inline void settle() { PipeBarrier<PIPE_ALL>(); }
template <class T = float> LocalTensor<T> loaded(GM_ADDR address, int count = 64) {
  LocalTensor<T> tensor = fresh<T>(count);
  DataCopy(tensor, gm<T>(address), count);
  settle();
  return tensor;
}
template <class T> void save(GM_ADDR address, const LocalTensor<T>& tensor, int count = 64) {
  settle();
  DataCopy(gm<T>(address), tensor, count);
}
template <HardEvent event> void order() { SetFlag<event>(0), WaitFlag<event>(0); }
extern "C" __global__ __aicore__ void probe(GM_ADDR x, GM_ADDR w, GM_ADDR y,
                                            GM_ADDR workspace, GM_ADDR tiling) {
TPipe pipe;
"""

RAMP = np.arange(64, dtype=np.float32)


class Probe:
    def __init__(self, bodies):
        self.bodies = list(dict.fromkeys(bodies))
        cases = [
            f"if (TILING_KEY_IS({key})) {{\n{dedent(body).strip()}\nreturn;\n}}\n"
            for key, body in enumerate(self.bodies)
        ]
        self.source = f"{PRELUDE}{''.join(cases)}}}\n"
        self.operator = cache(self._operator)

    def _operator(self, soc, sync):
        files = {"op_host/probe.cpp": HOST, "op_kernel/probe.cpp": self.source}
        return Project(files, soc, sync=sync, patience=1).operators["Probe"]

    def run(self, body, x=RAMP, w=RAMP, like=RAMP, soc="ascend910b", sync="explicit", blocks=1):
        attributes = {"key": self.bodies.index(body), "blocks": blocks}
        return self.operator(soc, sync).run([x, w], attributes, {"y": Spec(like.dtype, like.shape)})

    def line(self, diagnostic):
        return self.source.split("\n")[diagnostic.location.line - 1]
