"""A broken kernel for each fault. `//!` marks the line that must be named."""

import platform
import shutil

import numpy as np
import pytest

import opc
from tests.targets.ascendc.checker.probe import RAMP, Probe

FAULTS = []


def broken(code, words, body, **options):
    FAULTS.append(pytest.param(code, words, body, options, id=f"{code}-{len(FAULTS)}"))


def call(code, words, statement, **options):
    """One bad statement, among 64 floats `a` that are loaded and 64 `b` that are fresh."""
    broken(code, words, f"auto a = loaded(x), b = fresh();\n{statement}; //!", **options)


ON_310P = {"soc": "ascend310p"}
QUEUE = "In q; pipe.InitBuffer(q, 1, 256);\n"
PAD = "DataCopyPadExtParams<float>"

call("ub-overflow", "196608", "In q; pipe.InitBuffer(q, 2, 96 * 1024)")
call("ub-overflow", "262144", "TBuf<> t; pipe.InitBuffer(t, 256 * 1024)", **ON_310P)
call("ub-overflow", "last 8 KiB", "fresh(47500); Select(b, loaded<uint8_t>(x), a, a, SELMODE(2), 64)")
call("ub-overflow", "last 8 KiB", "fresh(64000); Brcb(b, a, 1, {1, 8})", **ON_310P)
call("ub-overflow", "768 bytes of scratch", "fresh(48800); Erf(b, a, 64)")

call("alignment", "dst starts 4 bytes", "Abs(b[1], a, 8)")
call("alignment", "src starts 16 bytes", "DataCopy(gm(y), a[4], 8)")
call("alignment", "multiple of 8", "ReduceMax(b[1], a, fresh(), 64)")
call("alignment", "not the start of a float", "DataCopy(b, gm(x + 2), 8)")
call("alignment", "offset 16", "TBuf<> t; pipe.InitBuffer(t, 64); t.GetWithOffset<float>(4, 16)")
call(
    "alignment",
    "offset 0 is 2",
    "auto i = fresh<uint32_t>(); Duplicate(i, 2u, 8); settle(); Gather(b, a, i, 0, 8)",
)
call("alignment", "it is 12", "uint32_t d[] = {2, 3}, s[] = {1, 3}; BroadCast<float, 2, 0>(b, a, d, s)")
call(
    "alignment",
    "it is 12",
    "uint32_t d[] = {3, 8}, s[] = {3, 1}; BroadCast<float, 2, 1>(b, a, d, s)",
    **ON_310P,
)

call("bounds", "bytes 0 to 288 of a buffer of 256", "Abs(fresh(72), a, 72)")
call("bounds", "dst needs bytes 256 to 512", "Abs(b, a, 64, 2, {1, 1, 8, 0})")
call("bounds", "bytes -32 to 0", "Abs(b[-8], a, 8)")
call("bounds", "bytes 256 to 260", "a.GetValue(64)")
call("bounds", "bytes 256 to 260", "a(64) = 1.f")
call("bounds", "bytes 0 to 260", "TBuf<> t; pipe.InitBuffer(t, 256); t.Get<float>(65)")
call("bounds", "bytes 4 to 260 of the input x", "DataCopy(b, gm(x)[1], 64)")
call("bounds", "bytes 32 to 288 of the output y", "DataCopy(gm(y + 32), a, 64)")
call("bounds", "bytes -4 to 0 of the input w", "gm(w).GetValue(-1)")
call("bounds", "of the workspace", "DataCopy(gm(workspace)[200], a, 64)")
call("bounds", "far outside", "DataCopy(b, gm(x + (1ll << 50)), 8)")
call("bounds", "no memory", "GlobalTensor<float> g; DataCopy(b, g, 8)")
call("bounds", "768 bytes of scratch", "Erf(b, a, fresh<uint8_t>(512), 64)")
call(
    "bounds",
    "256 to 260",
    "auto i = fresh<uint32_t>(); Duplicate(i, 256u, 8); settle(); Gather(b, a, i, 0, 8)",
)

call("overlap", "in part", "Abs(a[8], a, 32)")
call("overlap", "must not overlap", "Tanh(a, a, 64)")
call("overlap", "earlier repeat", "auto c = fresh(256); Abs(c[64], c, 64, 2, {})")
call(
    "overlap", "earlier repeat", "auto c = fresh(256); Cast(c, c.ReinterpretCast<half>(), RoundMode(0), 256)"
)
call("overlap", "must not overlap", "Brcb(a, a, 1, {1, 8})")

call("unsupported", "for int8_t", "auto c = loaded<int8_t>(x); Add(c, c, c, 64)")
call("unsupported", "for bfloat16_t", "auto c = loaded<bfloat16_t>(x); Mul(c, c, c, 64)")
call("unsupported", "for int32_t", "auto c = loaded<int32_t>(x); Div(c, c, c, 64)")
call("unsupported", "for bfloat16_t", "DataCopy(fresh<bfloat16_t>(), gm<bfloat16_t>(x), 64)", **ON_310P)
call("unsupported", "from float to int8_t", "Cast(fresh<int8_t>(), a, RoundMode::CAST_RINT, 64)")
call("unsupported", "with CAST_NONE", "Cast(fresh<int32_t>(), a, RoundMode::CAST_NONE, 64)")
call("unsupported", "with CAST_RINT", "Cast(fresh<half>(), a, RoundMode::CAST_RINT, 64)", **ON_310P)
call("unsupported", "SetDeqScale", "Cast(fresh<half>(), loaded<int32_t>(x), RoundMode::CAST_NONE, 64)")
call(
    "unsupported", "EQ only", "auto c = loaded<int32_t>(x); Compare(fresh<uint8_t>(), c, c, CMPMODE::LT, 64)"
)
call("unsupported", "does not have this call", "DataCopyPad(gm(y), a, {1, 4, 0, 0, 0})", **ON_310P)
call("unsupported", "both", "WholeReduceMax(b, a, 64, 1, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE)", **ON_310P)
call(
    "unsupported", "(2, 8) cannot", "uint32_t d[] = {4, 8}, s[] = {2, 8}; BroadCast<float, 2, 0>(b, a, d, s)"
)
call(
    "unsupported", "dim is 3", "uint32_t d[] = {2, 1, 8}, s[] = {1, 1, 8}; BroadCast<float, 3, 0>(b, a, d, s)"
)
call("unsupported", "PIPE_S", "PipeBarrier<PIPE_S>()")
call("unsupported", "for int32_t", "SetAtomicAdd<int32_t>()", **ON_310P)

call("count", "multiple of 256", "Compare(fresh<uint8_t>(), a, a, CMPMODE::LT, 40)")
call("count", "repeatTime is 256", "Abs(b, a, 64, 256, {1, 1, 0, 0})")
call("count", "the mask is 65", "Abs(b, a, 65, 1, {})")
call("count", "stride is 256", "Abs(b, a, 64, 1, {1, 1, 256, 8})")
call("count", "blockCount is 4096", "DataCopy(b, gm(x), {4096, 1, 0, 0})")
call("count", "rightPadding", f"DataCopyPad(b, gm(x), {{1, 4, 0, 0, 0}}, {PAD}(true, 0, 9, 0))")
call("count", "is 0", "Abs(b, a, 0)", **ON_310P)
call("count", "negative", "Abs(b, a, -8)")
call("copy-length", "rounds down to 224", "DataCopy(b, gm(x), 63)")
call("copy-length", "rounds down to 0", "DataCopy(gm(y), a, 1)")
call("copy-length", "rounds down to 32", "DataCopy(b, a, 9)")
call("copy-length", "whole number", "DataCopyPad(gm(y), a, {1, 6, 0, 0, 0})")

broken("queue", "is empty", QUEUE + "q.DeQue<float>(); //!")
broken("queue", "all 1 buffers", QUEUE + "q.AllocTensor<float>();\nq.AllocTensor<float>(); //!")
broken(
    "queue",
    "after it was freed",
    QUEUE + "auto t = q.AllocTensor<float>(); q.FreeTensor(t);\nq.FreeTensor(t); //!",
)
broken(
    "queue",
    "after it was freed",
    QUEUE + "auto t = q.AllocTensor<float>(); q.FreeTensor(t); q.AllocTensor<float>();\nAbs(t, t, 8); //!",
)
broken(
    "queue",
    "in the queue since",
    QUEUE + "auto t = q.AllocTensor<float>(); q.EnQue(t);\nq.FreeTensor(t); //!",
)
broken("queue", "never taken out", QUEUE + "q.EnQue(q.AllocTensor<float>()); //!")
broken("queue", "not come from this queue", QUEUE + "q.EnQue(fresh()); //!")
call(
    "queue",
    "depth is 1",
    "In q; pipe.InitBuffer(q, 2, 32); for (int i = 2; i--;) q.EnQue(q.AllocTensor<half>())",
)
call("queue", "no buffers", "In q; q.AllocTensor<float>()")
call("queue", "no memory", "LocalTensor<float> c; Abs(c, a, 8)")
call("queue", "one TPipe", "TPipe other")
call("queue", "after it was freed", "pipe.Reset(); Abs(b, a, 8)")
call("too-many-buffers", "makes 10", "In q[5]; for (In& one : q) pipe.InitBuffer(one, 2, 32)")
call("too-many-buffers", "64 buffers", "TBuf<> t[63]; for (auto& one : t) pipe.InitBuffer(one, 32)")

call("event", "wait for ever", "WaitFlag<HardEvent::V_S>(0)")
call("event", "still set", "for (int i = 2; i--;) SetFlag<HardEvent::V_S>(1)")
call("event", "no WaitFlag", "SetFlag<HardEvent::MTE2_V>(1)")
call("event", "0 to 7", "SetFlag<HardEvent::MTE2_V>(8)")

call("sync", "MTE2_V", "DataCopy(b, gm(x), 64); Abs(a, b, 64)", sync="auto")
call("sync", "V_MTE3", "Abs(b, a, 64); DataCopy(gm(y), b, 64)", sync="auto")
call("sync", "V_MTE2", "Abs(b, a, 64); DataCopy(a, gm(x), 64)", sync="auto")
call("sync", "MTE3_V", "DataCopy(gm(y), a, 64); Abs(a, a, 64)", sync="auto")
call("sync", "MTE2_MTE3", "DataCopy(b, gm(x), 64); order<HardEvent::MTE2_V>(); DataCopy(gm(y), b, 64)")
call("sync", "MTE3_MTE2", "DataCopy(gm(workspace), a, 64); DataCopy(b, gm(workspace), 64)")
call("sync", "PIPE_MTE2", "DataCopy(b, gm(x), 64); DataCopy(b[56], gm(w), 8)", sync="auto")
call("sync", "PIPE_MTE3", "DataCopy(gm(y), a, 64); DataCopy(gm(y), a[8], 8)", sync="auto")
call("sync", "PIPE_V", "Abs(b, a, 64); Abs(b, b, 64)")
call("sync", "V_S", "Abs(b, a, 64); PipeBarrier<PIPE_V>(); b.GetValue(3)", sync="pipes")
call("sync", "S_V", "a.SetValue(63, 1); Abs(b, a, 64)", sync="pipes")
call("sync", "S_MTE3", "a.SetValue(63, 1); DataCopy(gm(y), a, 64)", sync="pipes")
call("sync", "MTE2_S", "DataCopy(b, gm(x), 64); b.GetValue(0)", sync="pipes")
call("sync", "V_MTE3", "order<HardEvent::V_MTE3>(); Abs(b, a, 64); DataCopy(gm(y), b, 64)")
broken(
    "sync",
    "MTE2_V",
    QUEUE + "auto t = q.AllocTensor<float>(); DataCopy(t, gm(x), 8); q.EnQue(t);\nAbs(t, t, 8); //!",
)
broken(
    "sync",
    "V_MTE3",
    QUEUE
    + """auto t = q.AllocTensor<float>(); DataCopy(t, gm(x), 64); q.EnQue(t);
    t = q.DeQue<float>(); Abs(t, t, 64);
    DataCopy(gm(y), t, 64); //!""",
)

STORE = "settle(); DataCopy(gm(y), b, 64)"
call("uninitialised", "element 63 of the output y", f"Abs(b, a, 63); {STORE}")
call("uninitialised", "InitBuffer", f"Muls(b, b, 0.f, 64); {STORE}")
call("uninitialised", "element 0", f"Axpy(b, a, 1.f, 64); {STORE}")
call(
    "uninitialised",
    "element 0",
    f"auto c = fresh(); Abs(c, a, 63); settle(); Abs(b, a, 64); settle(); ReduceSum(b, c, a, 64); {STORE}",
)
call("uninitialised", "element 0", f"Select(b, fresh<uint8_t>(), a, a, SELMODE(2), 64); {STORE}")
call(
    "uninitialised", "padding", f"DataCopyPad(b, gm(x), {{1, 252, 0, 0, 0}}, {PAD}(false, 0, 1, 0)); {STORE}"
)
call("uninitialised", "read before it is written", f"DataCopy(b, gm(workspace), 64); {STORE}")
call(
    "uninitialised",
    "scratch",
    f"Abs(b, a, 64); settle(); Tanh(fresh(), a, b.ReinterpretCast<uint8_t>(), 64); {STORE}",
)
call("uninitialised", "read before it is written", "SetAtomicAdd<float>(); DataCopy(gm(y), a, 64)")
call("uninitialised", "element 5", "b.GetValue(5)")
call("uninitialised", "offset 0", "Gather(b, a, fresh<uint32_t>(), 0, 8)")
call("uninitialised", "no length", "gm(x).GetSize()")
broken(
    "uninitialised",
    "AllocTensor",
    QUEUE
    + f"""auto b = q.AllocTensor<float>(); Duplicate(b, 1.f, 64); q.FreeTensor(b);
    b = q.AllocTensor<float>(); {STORE}; //!""",
)
call("unwritten", "elements 56 to 63", "DataCopy(gm(y), a, 56)")
call("unwritten", "elements 0 to 7", "DataCopy(gm(y)[8], a, 56)")

call("race", "element 24 of the output y", "DataCopy(gm(y)[24 * GetBlockIdx()], a, 40)", blocks=2)
call("race", "64-byte line", "gm(y).SetValue(GetBlockIdx(), 1)", blocks=2)
call("race", "SyncAll", "GetBlockIdx() ? DataCopy(b, gm(y), 8) : DataCopy(gm(y), a, 64)", blocks=2)
call("hang", "only 1 of the 2", "if (GetBlockIdx()) SyncAll()", blocks=2)
call("hang", "cannot meet", "SyncAll()", blocks=49)
call("tiling", "gave 0", "GET_TILING_DATA_WITH_STRUCT(int64_t, data, tiling)")
call("assert", "does not hold", "ascendc_assert(GetBlockNum() == 2)")

# These have no call of the API to name, so their lines come from the debug information.
call("bounds", "bytes 256 to 260 of the output y", "((__gm__ float*)y)[64] = 1")
call("sync", "V_S", "Abs(b, a, 64); volatile float first = *b.GetPhyAddr()")
call("crash", "divided by zero", "volatile int n = 7 / GetBlockIdx()")
call("crash", "bad pointer", "*(volatile int*)GetBlockIdx() = 1")
call("hang", "no progress", "for (volatile int i = 0; i < 1;) Abs(b, a, 64)", sync="auto")

SOUND = {
    "flags in a chain": """auto a = fresh(); DataCopy(a, gm(x), 64);
        order<HardEvent::MTE2_V>(); order<HardEvent::V_MTE3>(); DataCopy(gm(y), a, 64);""",
    "what the scalar pipe waited for": """auto a = fresh(); DataCopy(a, gm(x), 64);
        order<HardEvent::MTE2_S>(); DataCopy(gm(y), a, 64);""",
    "a bound queue": """TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> q; pipe.InitBuffer(q, 1, 32);
        for (int i = 0; i < 64; i += 8) {
          auto t = q.AllocTensor<float>(); DataCopy(t, gm(x)[i], 8); q.EnQue(t);
          t = q.DeQue<float>(); DataCopy(gm(y)[i], t, 8); q.FreeTensor(t);
        }""",
    "neighbours in one block": """auto a = loaded(x), b = fresh();
        for (int i = 0; i < 64; ++i) { uint64_t lane[] = {1ull << i, 0}; Abs(b, a, lane, 1, {}); }
        save(y, b);""",
    "junk that is overwritten": "save(y, fresh()); save(y, loaded(x));",
    "junk that is not selected": """auto a = loaded(x), b = fresh(), c = fresh();
        auto bits = fresh<uint8_t>();
        Abs(b, a, 61); settle(); CompareScalar(bits, b, -1.f, CMPMODE::GT, 64); Abs(c, a, 64); settle();
        Select(c, bits, b, fresh(), SELMODE::VSEL_TENSOR_TENSOR_MODE, 61); save(y, c);""",
    "equal values from two cores": "auto a = loaded(x); DataCopy(gm(y), a, 64);",
    "the workspace across SyncAll": """if (GetBlockIdx()) save(workspace, loaded(x));
        SyncAll(); if (!GetBlockIdx()) save(y, loaded(workspace));""",
}
POINTERS = "for (int i = 0; i < 64; ++i) ((__gm__ float*)y)[i] = ((__gm__ float*)x)[i];"
UNBARRED = "auto a = loaded(x); Adds(a, a, 1.f, 64); Adds(a, a, -1.f, 64); save(y, a);"
UNFLAGGED = "auto a = loaded(x); Abs(a, a, 64); a.SetValue(0, a.GetValue(0)); DataCopy(gm(y), a, 64);"
SHORT = """GlobalTensor<float> g; g.SetGlobalBuffer((float*)y, 8);
    DataCopy(g, loaded(x), 64); //!"""
PRINTS = 'printf("%d %.1f\\n", 7, half(1.5)); DumpTensor(fresh(), 3, 1); save(y, loaded(x));'
PROBE = Probe([*(f.values[2] for f in FAULTS), *SOUND.values(), POINTERS, UNBARRED, UNFLAGGED, SHORT, PRINTS])


@pytest.mark.parametrize(("code", "words", "body", "options"), FAULTS)
def test_a_broken_kernel_is_stopped_at_its_line(code, words, body, options):
    if "divided" in words and platform.machine() != "x86_64":
        pytest.skip("only x86 traps on division by zero")
    with pytest.raises(opc.VerifyError) as caught:
        PROBE.run(body, **options)
    found = caught.value.diagnostics[0]
    assert found.code == code, found
    assert words in f"{found.message} {found.hint}"
    assert found.location.file == "op_kernel/probe.cpp"
    assert PROBE.line(found).endswith("//!") or not shutil.which("addr2line")


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_kernel_passes(name):
    launch = PROBE.run(
        SOUND[name],
        blocks=2 if name in ("equal values from two cores", "the workspace across SyncAll") else 1,
    )
    np.testing.assert_array_equal(launch.outputs[0], RAMP)
    assert not launch.warnings


@pytest.mark.parametrize(("body", "least"), [(UNBARRED, "pipes"), (UNFLAGGED, "auto")])
def test_the_sync_mode_says_what_is_left_to_the_compiler(body, least):
    np.testing.assert_array_equal(PROBE.run(body, sync=least).outputs[0], RAMP)
    with pytest.raises(opc.VerifyError, match=r"\[sync\]"):
        PROBE.run(body, sync={"pipes": "explicit", "auto": "pipes"}[least])


def test_raw_pointers_are_counted():
    launch = PROBE.run(POINTERS)
    np.testing.assert_array_equal(launch.outputs[0], RAMP)
    assert (launch.cores[0].scalar_accesses, launch.cores[0].bytes_moved) == (128, 512)


def test_a_short_declared_length_is_a_warning():
    (warning,) = PROBE.run(SHORT).warnings
    assert (warning.code, warning.severity) == ("declared-length", "warning")
    assert PROBE.line(warning).endswith("//!")


def test_printing():
    assert PROBE.run(PRINTS).printed == "7 1.5\nDumpTensor 3, block 0: junk\n"


def test_a_key_with_no_branch():
    with pytest.raises(opc.VerifyError, match="key 9999") as caught:
        PROBE.operator("ascend910b", "explicit").run(
            [RAMP, RAMP], {"key": 9999, "blocks": 1}, {"y": ("f32", (1,))}
        )
    assert "TILING_KEY_IS" in PROBE.line(caught.value.diagnostics[0])


def test_no_blocks():
    with pytest.raises(opc.VerifyError, match=r"op_host/probe.cpp:5:.*0 blocks"):
        PROBE.run(POINTERS, blocks=0)
