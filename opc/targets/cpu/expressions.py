"""The C++ for one copy of each loop op that has no body."""

from __future__ import annotations

from opc.dialect import cpu
from opc.dialect import loop as ir
from opc.dialect.primitives import COMBINERS
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType
from opc.targets import cxx
from opc.targets.cpu.values import Copy, Frame

_FOR_FLOATS = {"power": "pow"}
_FOR_INTEGERS = {"abs": "integer_abs", "fmod": "integer_fmod", "power": "integer_power"}


def compute(op: ir.ComputeOp, frame: Frame, copy: Copy, is_vector: bool) -> str:
    source, result = ir.dtype_of(op.operands[-1]), ir.dtype_of(op.results[0])
    # One condition for all lanes can stay a scalar.
    widen = [is_vector and (op.function != "where" or k > 0) for k in range(len(op.operands))]
    args = ", ".join(frame.value(x, copy, as_vector) for x, as_vector in zip(op.operands, widen))
    if op.function == "cast":
        return _cast(args, source, result, frame, is_vector)
    if op.function == "bitcast" or (result.is_bool and not source.is_bool):
        return f"opc::{op.function.replace('bitcast', 'bit_cast')}<{frame.type(result, is_vector)}>({args})"
    return f"opc::{(_FOR_FLOATS if source.is_float else _FOR_INTEGERS).get(op.function, op.function)}({args})"


def _cast(text: str, source: DType, result: DType, frame: Frame, is_vector: bool) -> str:
    if source is result:
        return text
    if source.wide is not source:
        return _cast(f"opc::{source}_to_f32({text})", DType.f32, result, frame, is_vector)
    if result.wide is not result:
        via = DType.f64 if (source, result) == (DType.f64, DType.f16) else DType.f32
        return f"opc::{via}_to_{result}({_cast(text, source, via, frame, is_vector)})"
    if result.is_bool:
        return f"opc::not_equal<{frame.type(result, is_vector)}>({text}, {frame.type(source, is_vector)}{{}})"
    return f"opc::{'from_mask' if source.is_bool else 'cast'}<{result}>({text})"


def multiply_add(op: cpu.MultiplyAddOp, frame: Frame, copy: Copy, is_vector: bool) -> str:
    return f"opc::multiply_add({', '.join(frame.value(x, copy, is_vector) for x in op.operands)})"


def quotient(op: cpu.QuotientOp, frame: Frame, copy: Copy, is_vector: bool) -> str:
    x, divisor = frame.value(op.dividend, copy, is_vector), cxx.literal(op.divisor, DType.f32)
    return f"opc::rounded_quotient({x}, {divisor}, {op.low}, {op.high})"


def scalar(op: ir.ScalarOp, frame: Frame, copy: Copy, is_vector: bool) -> str:
    dtype = ir.dtype_of(op.results[0])
    if not isinstance(op.value, dims.Dim):
        return cxx.literal(op.value, dtype)
    type = frame.type(dtype, is_vector)
    if not is_vector:
        return f"{type}({frame.size(op.value, copy)})"
    if (stride := frame.stride(op.value)) is None:
        return frame.by_lane(type, frame.size(op.value, copy, "lane"))
    return f"opc::ramp<{type}>({frame.size(op.value, copy)}, {frame.size(stride, copy)})"


def _in_memory(dtype: DType) -> DType:
    return DType.u8 if dtype.is_bool else dtype


def _element(op: ir.LoadOp, frame: Frame, copy: Copy, lane: str | None) -> str:
    text = f"{frame.names[op.buffer]}[{frame.size(op.at, copy, lane)}]"
    zero = f"{cxx.storage(ir.dtype_of(op.element))}(0)"
    return text if op.when == 1 else f"({frame.size(op.when, copy, lane)} ? {text} : {zero})"


def load(op: ir.LoadOp, frame: Frame, copy: Copy, is_vector: bool) -> str:
    assert not is_vector, "opc-choose-accesses must run first"
    return from_memory(op, _element(op, frame, copy, None), frame, False)


def vector_load(op: cpu.VectorLoadOp, frame: Frame, copy: Copy, is_vector: bool) -> str:
    type, count = (
        frame.type(_in_memory(ir.dtype_of(op.element)), True),
        f", {frame.count}" if frame.count else "",
    )
    address = frame.address(op.buffer, op.at, copy)
    if op.kind == "gather":
        return from_memory(op, frame.by_lane(type, _element(op, frame, copy, "lane")), frame, True)
    if op.kind == "contiguous":
        text = f"opc::load<{type}>({address}{count})"
    elif op.kind == "spaced" and not count:
        text = f"opc::load_spaced<{type}, {op.stride}>({address})"
    else:
        text = f"opc::load_strided<{type}>({address}, {frame.size(op.stride, copy)}{count})"
    if op.when != 1:
        ends = dict.fromkeys(frame.size(op.when, copy, lane) for lane in (None, f"{frame.active} - 1"))
        text = f"({' && '.join(ends)} ? {text} : {frame.by_lane(type, _element(op, frame, copy, 'lane'))})"
    return from_memory(op, text, frame, True)


def from_memory(op: ir.LoadOp, text: str, frame: Frame, is_vector: bool) -> str:
    dtype = ir.dtype_of(op.results[0])
    if dtype.is_bool and is_vector:
        return f"opc::bytes_to_mask<{frame.type(dtype, True)}>({text})"
    return _cast(text, _in_memory(dtype), dtype, frame, is_vector)


def _stored(op: ir.StoreOp, frame: Frame, copy: Copy, is_vector: bool) -> list[str]:
    dtype = ir.dtype_of(op.buffer)
    return [
        _cast(frame.value(x, copy, is_vector), dtype, _in_memory(dtype), frame, is_vector) for x in op.values
    ]


def store(op: ir.StoreOp, frame: Frame, copy: Copy, is_vector: bool) -> str:
    assert not is_vector, "opc-choose-accesses must run first"
    values = enumerate(_stored(op, frame, copy, False))
    return " ".join(
        f"{frame.names[op.buffer]}[{frame.size(op.at + k, copy)}] = {value};" for k, value in values
    )


def vector_store(op: cpu.VectorStoreOp, frame: Frame, copy: Copy, is_vector: bool) -> str:
    buffer, values = frame.names[op.buffer], _stored(op, frame, copy, True)
    count = f", {frame.count}" if frame.count else ""
    if op.kind == "interleaved" and not count:
        return f"opc::store_interleaved({frame.address(op.buffer, op.at, copy)}, {', '.join(values)});"

    def one(at: Size, value: str) -> str:
        if op.kind == "scatter":
            target = f"{buffer}[{frame.size(at, copy, 'lane')}]"
            return f"for (int lane = 0; lane < {frame.active}; ++lane) {target} = {value}[lane];"
        address = frame.address(op.buffer, at, copy)
        if op.kind == "contiguous":
            return f"opc::store({address}, {value}{count});"
        return f"opc::store_strided({address}, {frame.size(op.stride, copy)}, {value}{count});"

    return " ".join(one(op.at + k, value) for k, value in enumerate(values))


def prefetch(op: cpu.PrefetchOp, frame: Frame, copy: Copy, is_vector: bool) -> str:
    if frame.vector and copy.get(frame.vector.variable.name, 0) % op.every:
        return ""
    return f"opc::prefetch({frame.names[op.buffer]}, {frame.size(op.at, copy)});"


def bind(op: ir.BindOp, frame: Frame, copy: Copy, is_vector: bool) -> str:
    low, high = "i64(0)", f"i64({frame.size(op.extent - 1, copy)})"
    if is_vector:
        low, high = frame.widened(low, DType.i64), frame.widened(high, DType.i64)
    return f"opc::maximum(opc::minimum({frame.value(op.operands[0], copy)}, {high}), {low})"


def check(op: ir.CheckOp, frame: Frame, copy: Copy, is_vector: bool) -> str:
    holds = frame.value(op.operands[0], copy)
    if is_vector:
        holds = (
            f"opc::all_lanes(opc::first_lanes({frame.active}, {holds}, {frame.widened('true', DType.bool)}))"
        )
    status = "ASSERTION_FAILED" if op.code == "assertion" else "BAD_INDEX"
    return f"if (!{holds}) call->fail(OPC_FAILURE({status}, {cxx.string(op.message)}));"


def routine(op: ir.RoutineOp, frame: Frame, copy: Copy, is_vector: bool) -> str:
    update = "b" if op.combiner == "set" else f"opc::{COMBINERS[op.combiner].op}(a, b)"
    args = [*(frame.names[x] for x in op.operands), *(frame.size(size, copy) for size in op.extents)]
    args.append(f"[]([[maybe_unused]] auto a, auto b) {{ return {update}; }}")
    return f"opc::{op.function}(call, {', '.join(args)});"


def microkernel(op: cpu.MicrokernelOp, frame: Frame, copy: Copy, is_vector: bool) -> str:
    buffers = (
        frame.address(x, at, copy) if at != 0 else frame.names[x] for x, at in zip(op.buffers, op.offsets)
    )
    return f"opc::{op.instance}({', '.join((*buffers, *(frame.size(size, copy) for size in op.sizes)))});"
