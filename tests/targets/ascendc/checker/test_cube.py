"""The checker's Cube unit and cross-core flags, in one program whose input picks the kernel to launch."""

import numpy as np
import pytest

import opc
from opc.targets.ascendc.checker import run_program_file

PRELUDE = """
#include <cstdio>
#include "acl/acl.h"
#include "kernel_operator.h"
using namespace AscendC;
using P = TPosition;
using E = HardEvent;
template <class T = half> GlobalTensor<T> gm(GM_ADDR address) {
  GlobalTensor<T> tensor;
  tensor.SetGlobalBuffer((T*)address);
  return tensor;
}
template <class T = half> LocalTensor<T> at(P position, uint32_t address = 0) {
  return {position, address, 4096};
}
template <E event> void order() { SetFlag<event>(0), WaitFlag<event>(0); }
template <class T = half> void fetch(int address, GM_ADDR from, int rows, int columns, int height) {
  DataCopy(at<T>(P::A1, address), gm<T>(from), Nd2NzParams(1, rows, columns, 0, columns, height, 1, 0));
}
// One fractal of each factor.
inline void load(GM_ADDR x, GM_ADDR w, int rows = 16) {
  fetch(0, x, rows, 16, 16), fetch(16384, w, 16, 16, 16), order<E::MTE2_MTE1>();
  LoadData(at(P::A2), at(P::A1), LoadData2DParams(0, 1, 1, 0, 0, false, 0));
  LoadData(at(P::B2), at(P::A1, 16384), LoadData2DParams(0, 1, 1, 0, 0, true, 0));
}
inline MmadParams sizes(uint8_t flag = 0, bool starts = true) { return {16, 16, 16, flag, false, starts}; }
inline FixpipeParamsV220 tile(uint8_t flag = 0) { return {16, 16, 16, 16, false, NoQuant, 0, 1, 0, 0, flag}; }
#define SUMS at<float>(P::CO1)
#define FACTORS SUMS, at(P::A2), at(P::B2)
#define PRODUCT load(x, w), order<E::MTE1_M>(), Mmad(FACTORS, sizes()), order<E::M_FIX>()
#define STORE Fixpipe(gm<float>(y), SUMS, tile())
#define READ DataCopy(at<float>(P::VECIN), gm<float>(y), 256)
"""
MAIN = """
int main() {
  static uint8_t host[8192];
  uint8_t* memory[3];
  int which, bytes;
  FILE* in = fopen("in", "rb");
  fread(&which, 4, 1, in), fread(&bytes, 4, 1, in);
  for (int k = 0; k < 3; ++k) {
    aclrtMalloc((void**)&memory[k], 8192, ACL_MEM_MALLOC_HUGE_FIRST);
    if (fread(host, 8192, 1, in)) aclrtMemcpy(memory[k], 8192, host, 8192, ACL_MEMCPY_HOST_TO_DEVICE);
  }
  cases<<<1, nullptr, nullptr>>>(which, memory[0], memory[1], memory[2]);  // not <<< a launch >>>
  aclrtMemcpy(host, 8192, memory[2], bytes, ACL_MEMCPY_DEVICE_TO_HOST);
  fwrite(host, 1, bytes, fopen("out", "wb"));
}
"""
RNG = np.random.default_rng(0)
X, W = RNG.integers(-3, 4, (2, 16, 16)).astype(np.float16)
PLAIN = X.astype(np.float32) @ W
IMAGE, FILTER = RNG.integers(-3, 4, (5, 6, 16)), RNG.integers(-3, 4, (2, 3, 16, 16))
WINDOWS = np.lib.stride_tricks.sliding_window_view(np.pad(IMAGE, [(1, 0), (2, 1), (0, 0)]), (3, 3), (0, 1))
BYTES = RNG.integers(-128, 128, (2, 32, 32)).astype(np.int8)
ANSWERED = "PRODUCT, STORE; CrossCoreSetFlag<2, PIPE_FIX>(3);"

# The Cube core's code, the vector cores', the inputs and the result.
RIGHT = {
    "a flag orders the units": (ANSWERED, "CrossCoreWaitFlag(3); READ;", X, W, PLAIN),
    "SyncAll orders the units": ("PRODUCT, STORE; SyncAll<false>();", "SyncAll<false>(); READ;", X, W, PLAIN),
    "unit flags stand for events": (
        """load(x, w), order<E::MTE1_M>(), Mmad(FACTORS, sizes(2)), PipeBarrier<PIPE_M>();
        Mmad(FACTORS, sizes(3, false)), Fixpipe(gm<float>(y), SUMS, tile(3));""",
        *("", X, W, 2 * PLAIN),
    ),
    "one row is a vector": (
        """load(x, w), order<E::MTE1_M>(), Mmad(FACTORS, MmadParams(1, 16, 16, 0, false, true));
        order<E::M_FIX>(), Fixpipe(gm<float>(y), SUMS, FixpipeParamsV220(16, 1, 16, 16, true));""",
        *("", X, W, np.maximum(PLAIN[0], 0)),
    ),
    "a padded, strided and dilated convolution": (
        """fetch(0, x, 30, 16, 30), fetch(16384, w, 96, 16, 96), order<E::MTE2_MTE1>();
        LoadData3DParamsV2<half> p;
        p.padList[0] = 2, p.padList[1] = p.padList[2] = 1, p.l1H = 5, p.l1W = 6, p.channelSize = 16;
        p.filterH = 2, p.filterW = 3, p.dilationFilterH = 2, p.strideW = 2;
        p.kExtension = 96, p.mExtension = 16;
        LoadData(at(P::A2), at(P::A1), p);
        LoadData(at(P::B2), at(P::A1, 16384), {0, 6, 1, 0, 0, true, 0}), order<E::MTE1_M>();
        Mmad(FACTORS, MmadParams(16, 16, 96, 0, false, true)), order<E::M_FIX>(), STORE;""",
        *("", IMAGE.astype(np.float16), FILTER.astype(np.float16)),
        np.einsum("yxcij,ijco->yxo", WINDOWS[:, ::2, :, ::2], FILTER).astype(np.float32),
    ),
    "bytes are transposed and scaled": (
        """fetch<int8_t>(0, x, 16, 32, 16), fetch<int8_t>(16384, w, 32, 32, 32), order<E::MTE2_MTE1>();
        LoadData(at<int8_t>(P::A2), at<int8_t>(P::A1), LoadData2DParams(0, 1, 1, 0, 0, false, 0));
        LoadDataWithTranspose(at<int8_t>(P::B2), at<int8_t>(P::A1, 16384), {0, 1, 1, 0, 0});
        order<E::MTE1_M>();
        Mmad(at<int32_t>(P::CO1), at<int8_t>(P::A2), at<int8_t>(P::B2), {16, 32, 32, 0, false, true});
        order<E::M_FIX>();
        // Only 10 bits of the scale's mantissa count, so it is 1/16.
        Fixpipe(gm(y), at<int32_t>(P::CO1), {32, 16, 16, 32, false, DEQF16, 0x3d801fff, 1, 0, 0, 0});""",
        *("", *BYTES, (BYTES[0, :16].astype(int) @ BYTES[1] / 16).astype(np.float16)),
    ),
}
# The two codes, the fault, words of its message, and of its line.
WRONG = {
    "no event before a load": (
        "fetch(0, x, 16, 16, 16);\nLoadData(at(P::A2), at(P::A1), {0, 1, 1, 0, 0, false, 0});",
        "",
        "sync",
        "MTE2_MTE1",
        "LoadData",
    ),
    "no event before Mmad": ("load(x, w);\nMmad(FACTORS, sizes());", "", "sync", "MTE1_M", "Mmad"),
    "no event before Fixpipe": (
        "load(x, w), order<E::MTE1_M>(), Mmad(FACTORS, sizes());\nSTORE;",
        "",
        "sync",
        "M_FIX",
        "STORE",
    ),
    "no event before the next tile": (
        "PRODUCT, STORE;\nMmad(FACTORS, sizes());",
        "",
        "sync",
        "FIX_M",
        "Mmad",
    ),
    "no barrier on a small tile": ("PRODUCT;\nMmad(FACTORS, sizes(0, false));", "", "sync", "PIPE_M", "Mmad"),
    "an event that a TPipe holds": (
        "TPipe pipe;\nSetFlag<E::M_MTE1>(1);",
        "",
        "event",
        "still set",
        "SetFlag",
    ),
    "L0A overflows": ("LocalTensor<half> a(P::A2, 512, 32768);", "", "cube-overflow", "L0A", "32768"),
    "L1 overflows": (
        "TPipe pipe; TQue<P::B1, 1> q;\npipe.InitBuffer(q, 2, 262176);",
        "",
        "cube-overflow",
        "L1",
        "InitBuffer",
    ),
    "a misaligned fractal": (
        "LoadData(at(P::A2)[16], at(P::A1), {0, 1, 1, 0, 0, false, 0});",
        "",
        "alignment",
        "512",
        "LoadData",
    ),
    "misaligned sums": ("Mmad(SUMS[128], at(P::A2), at(P::B2), sizes());", "", "alignment", "1024", "Mmad"),
    "too many fractals": (
        "LoadData(at(P::A2), at(P::A1), {0, 256, 1, 0, 0, false, 0});",
        "",
        "count",
        "repeatTimes",
        "LoadData",
    ),
    "swapped factors": ("Mmad(SUMS, at(P::B2), at(P::A2), sizes());", "", "unit", "must be in L0A", "Mmad"),
    "a missing row": (
        "load(x, w, 15), order<E::MTE1_M>(), Mmad(FACTORS, sizes()), order<E::M_FIX>();\nSTORE;",
        "",
        "uninitialised",
        "fractal that Mmad reads",
        "STORE",
    ),
    "no conversion": ("PRODUCT;\nFixpipe(gm(y), SUMS, tile());", "", "unsupported", "quantPre", "Fixpipe"),
    "a lock that stays shut": (
        "load(x, w), order<E::MTE1_M>(), Mmad(FACTORS, sizes(2));\nFixpipe(gm<float>(y), SUMS, tile(3));",
        "",
        "deadlock",
        "unitFlag 3",
        "Fixpipe",
    ),
    "a vector call on the Cube": (
        "Abs(at(P::VECIN), at(P::VECIN), 16);",
        "",
        "unit",
        "no vector unit",
        "Abs",
    ),
    "Mmad on a vector core": ("", "Mmad(FACTORS, sizes());", "unit", "no Cube unit", "Mmad"),
    "no flag between the units": ("PRODUCT, STORE;", "READ;", "race", "Cube block 0", "READ"),
    "a flag on the wrong pipe": (
        "PRODUCT, STORE; CrossCoreSetFlag<2, PIPE_M>(3);",
        "CrossCoreWaitFlag(3);\nREAD;",
        "race",
        "Cube block 0",
        "READ",
    ),
    "one vector core does not answer": (
        "CrossCoreWaitFlag(1);",
        "if (GetBlockIdx()) CrossCoreSetFlag<2, PIPE_MTE3>(1);",
        "deadlock",
        "1 of its 2",
        "WaitFlag",
    ),
    "both wait": (
        "CrossCoreWaitFlag(1); CrossCoreSetFlag<2, PIPE_FIX>(2);",
        "CrossCoreWaitFlag(2); CrossCoreSetFlag<2, PIPE_MTE3>(1);",
        "deadlock",
        "flag 1",
        "WaitFlag(1)",
    ),
    "a producer runs away": (
        "for (int i = 0; i < 16; ++i) CrossCoreSetFlag<2, PIPE_FIX>(1);",
        "for (int i = 0; i < 16; ++i) CrossCoreWaitFlag(1);",
        "event",
        "counts to 15",
        "SetFlag",
    ),
}
CASES = RIGHT | WRONG | {"nothing": ("", "")}
SOURCE = "".join(
    [
        f"{PRELUDE}__global__ __mix__(1, 2) void cases(int which, GM_ADDR x, GM_ADDR w, GM_ADDR y) {{\n",
        *(
            f"if (which == {k}) {{ if ASCEND_IS_AIC {{\n{cube}\n}} else {{\n{vector}\n}} }}\n"
            for k, (cube, vector, *_) in enumerate(CASES.values())
        ),
        f"}}\n{MAIN}",
    ]
)


def run(folder, name, x=X, w=W, like=PLAIN):
    (folder / "cases.asc").write_text(SOURCE)
    head = np.int32([list(CASES).index(name), like.nbytes]).tobytes()
    (folder / "in").write_bytes(head + b"".join(array.tobytes().ljust(8192, b"\0") for array in (x, w)))
    return run_program_file(folder / "cases.asc", folder=folder)


@pytest.mark.parametrize("name", RIGHT)
def test_result_matches_numpy(name, tmp_path):
    x, w, expected = RIGHT[name][2:]
    assert not run(tmp_path, name, x, w, expected).warnings
    np.testing.assert_array_equal(np.fromfile(tmp_path / "out", expected.dtype), expected.ravel())


@pytest.mark.parametrize("name", WRONG)
def test_fault_is_reported_at_its_line(name, tmp_path):
    code, words, call = WRONG[name][2:]
    with pytest.raises(opc.VerifyError) as caught:
        run(tmp_path, name)
    found = caught.value.diagnostics[0]
    assert found.code == code and words in str(found)
    assert call in SOURCE.split("\n")[found.location.line - 1]


def test_copying_unwritten_memory_to_the_host_is_a_warning(tmp_path):
    (warning,) = run(tmp_path, "nothing").warnings
    assert warning.code == "unwritten" and "DEVICE_TO_HOST" in SOURCE.split("\n")[warning.location.line - 1]


def test_counts_tell_useful_from_issued_work(tmp_path):
    (launch,) = run(tmp_path, "one row is a vector", like=PLAIN[0]).launches
    *vectors, cube = launch.cores
    assert [core.cube for core in vectors] == [None, None]
    assert (cube.cube.multiply_adds, cube.cube.issued_multiply_adds) == (16 * 16, 16**3)
    assert cube.bytes_moved == 2 * 512 + 64
    assert (launch.bounds["Cube"], launch.bounds["L1"]) == (1, 512 // 256 + 512 // 128)
