"""The JSON form of a program in Paddle's IR, as plain data."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

from opc.errors import Location, ParseError, SourceFile, UnsupportedError
from opc.frontends.source import Source
from opc.shapes import dims
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType

NEWEST_VERSION = 4
"""What Paddle 3.3 writes."""

_DIALECTS = {"0": "builtin.", "1": "", "pd_op": "", "2": "cf.", "3": "custom_op."}
_ELEMENTS = {f"0.t_{dtype.name.replace('u', 'ui')}": dtype for dtype in DType if not dtype.is_narrow}
_SPECIAL_FLOATS = {"INF": float("inf"), "-INF": float("-inf"), "NaN": float("nan")}


@dataclass(frozen=True)
class Result:
    """`type` is a list for a vector of tensors. What opc has no type for is `None`."""

    id: int
    type: TensorType | list[TensorType | None] | None


@dataclass(frozen=True)
class Operation:
    """An operand of 0 is an optional one that was left out. With `keywords`, the operands go to the
    parameters of those names."""

    name: str
    operands: list[int]
    results: list[Result]
    attributes: dict[str, Any]
    keywords: tuple[str, ...] = ()
    blocks: tuple[PaddleBlock, ...] = ()


@dataclass(frozen=True)
class PaddleBlock:
    arguments: list[int]
    operations: list[Operation]


def with_nested(operations: Iterable[Operation]) -> Iterator[Operation]:
    for operation in operations:
        yield operation
        for block in operation.blocks:
            yield from with_nested(block.operations)


class _Malformed(Exception):
    pass


def _malformed(what: str, found: Any) -> NoReturn:
    raise _Malformed(f"{what} cannot be {json.dumps(found):.80}")


def _tensor_type(entry: Any) -> TensorType | None:
    match entry:
        case {"#": "0.t_dtensor", "D": [{"#": str(element)}, list(shape), *_]}:
            if not all(type(size) is int and size <= dims.MAX_SIZE for size in shape):
                _malformed("a shape", shape)
            return TensorType(
                _ELEMENTS.get(element), tuple(dims.fresh() if size < 0 else size for size in shape)
            )
        case {"#": str(kind)} if kind != "0.t_dtensor":
            return None
    _malformed("a type", entry)


def _result(entry: Any) -> Result:
    match entry:
        case {"%": int(id), "TT": {"#": "0.t_vec", "D": list(parts)}}:
            return Result(id, [_tensor_type(part) for part in parts])
        case {"%": int(id), "TT": type}:
            return Result(id, _tensor_type(type))
    _malformed("a result", entry)


def _operand(entry: Any) -> int:
    match entry:
        case {"%": int(id)}:
            return id
    _malformed("an operand", entry)


def _value(entry: Any) -> Any:
    match entry:
        case {"#": "0.a_array", "D": list(items)}:
            return [_value(item) for item in items]
        case {"VD": str(word)} if word in _SPECIAL_FLOATS:
            return _SPECIAL_FLOATS[word]
        case {"#": "1.a_scalar", "D": [str(), value]} | {"#": str(), "D": value}:
            return value
        case {"#": str()}:
            return None
    _malformed("an attribute", entry)


def _attribute(entry: Any) -> tuple[str, Any]:
    match entry:
        case {"N": str(name), "AT": value}:
            return name, _value(value)
    _malformed("an attribute", entry)


def _blocks(regions: Any) -> tuple[PaddleBlock, ...]:
    return tuple(map(_block, regions)) if isinstance(regions, list) else _malformed("the regions", regions)


def _block(region: Any) -> PaddleBlock:
    match region:
        case {"blocks": []}:
            return PaddleBlock([], [])
        case {"blocks": [{"args": list(arguments), "ops": list(entries)}]}:
            ids = [_operand({"%": each.get("#")} if isinstance(each, dict) else each) for each in arguments]
            return PaddleBlock(ids, list(map(_operation, entries)))
    _malformed("a region", region)


def _operation(entry: Any) -> Operation:
    match entry:
        case {"#": "p", "A": [_, _, _, str(name), *_], "O": result}:
            flags = entry.get("OA")
            attributes = {
                "parameter_name": name,
                "persistable": not isinstance(flags, list) or flags[:1] != [0],
            }
            return Operation("builtin.parameter", [], [_result(result)], attributes)
        case {"#": str(name), "A": list(entries), "I": list(operands), "O": list(results)}:
            dialect, _, own = name.partition(".")
            return Operation(
                _DIALECTS.get(dialect, f"{dialect}.") + own,
                list(map(_operand, operands)),
                list(map(_result, results)),
                dict(map(_attribute, entries)),
                blocks=_blocks(entry.get("regions", [])),
            )
    _malformed("an op", entry)


def parse(source: Source) -> list[Operation]:
    text = source.text()
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        place = Location(SourceFile.holding(source.name, text), error.lineno, error.colno)
        is_cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        problem = "it ends too early" if is_cut else error.msg
        raise ParseError(f"the file is not valid JSON: {problem}", location=place) from None
    except (RecursionError, ValueError):
        raise source.error("the JSON is nested too deeply, or holds a number that is too long") from None

    match document:
        case {"base_code": {"magic": "pir", "version": int(version)}} if version > NEWEST_VERSION:
            message = f"the program has format version {version}, and opc reads up to {NEWEST_VERSION}"
            hint = "update opc, or save the model with Paddle 3.3"
            raise UnsupportedError(message, code="version", location=Location(source.name), hint=hint)
        case {
            "base_code": {"magic": "pir", "version": int()},
            "program": {"regions": [{"blocks": [{"ops": list(entries)}]}]},
        }:
            operations: list[Operation] = []
            try:
                for entry in entries:
                    operations.append(_operation(entry))
            except (_Malformed, RecursionError) as error:
                raise source.error(f"op {len(operations)} of the program is damaged: {error}") from None
            return operations
        case {"base_code": _} | {"program": _}:
            raise source.error("the Paddle program is damaged: it needs a version and one block of ops")
    raise source.error("the file is JSON, but no Paddle program", "paddle.jit.save writes one")
