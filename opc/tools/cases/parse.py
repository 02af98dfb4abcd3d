"""Reading a case file. An entry that lists several formats, shapes, types or ranges is several cases."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from opc.errors import Location, ParseError, suggestion
from opc.shapes.dtypes import DType
from opc.shapes.types import MAX_RANK
from opc.targets.operators import ASCEND_TYPES
from opc.tools.cases.data import DISTRIBUTIONS, Description
from opc.tools.cases.document import Record, read_json

MAX_CASES = 10_000
_TYPES = {word: dtype for dtype in ASCEND_TYPES for word in (ASCEND_TYPES[dtype].word, dtype.value)}
_TYPES |= {"fp16": DType.f16, "fp32": DType.f32, "bf16": DType.bf16}
_ABSENT = ("UNDEFINED", "RESERVED")
"""As a type or a format, these leave an optional input out."""
_COMPLEX = ("complex64", "complex128")
_DENSE_FORMATS = ("ND", "NCHW", "NHWC", "NCDHW", "NDHWC", "HWCN", "CHWN", "DHWCN", "DHWNC", "NCL", *_ABSENT)
_ATTRIBUTE_KINDS: dict[str, tuple[type, ...]] = {
    "int": (int,),
    "float": (int, float),
    "bool": (bool,),
    "string": (str,),
    "data_type": (str,),
}
T = TypeVar("T")


@dataclass(frozen=True)
class Case:
    """`expected_by` is a Python file and the function in it, or "" for the operator's name. With `obstacle`,
    the case is valid but opc cannot run it."""

    name: str
    entry: str
    op: str
    inputs: Sequence[Description] = ()
    outputs: Sequence[Description] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    expected_by: tuple[Path, str] | None = None
    threshold: tuple[float, float] = (0.01, 0.05)
    expect: str = "success"
    obstacle: str | None = None


def read_cases(path: Path) -> list[Case]:
    document = read_json(path, MAX_CASES)
    entries = [document] if isinstance(document, Record) else document
    if not isinstance(entries, list) or not all(isinstance(entry, Record) for entry in entries):
        raise ParseError("a case file is a list of objects", code="case", location=Location(str(path)))
    cases: list[Case] = []
    names: set[str] = set()
    # An entry with `compile_flag` has options for the vendor's compiler, and is no case.
    for entry in (entry for entry in entries if "compile_flag" not in entry or "case_name" in entry):
        if (name := entry.text("case_name")) in names:
            entry.fail(f"there are two cases named {name!r}")
        names.add(name)
        cases += itertools.islice(_cases(entry, path.parent), MAX_CASES + 1)
        if len(cases) > MAX_CASES:
            entry.fail(f"the file has more than {MAX_CASES} combinations")
    if not cases:
        raise ParseError("there is no case in it", code="case", location=Location(str(path)))
    return cases


def _cases(entry: Record, folder: Path) -> Iterator[Case]:
    name, expect = entry.text("case_name"), entry.text("expect", "success").lower()
    if expect not in ("success", "failed"):
        entry.refuse("expect", '"success" or "failed"')
    common = Case(name, name, entry.text("op"), expect=expect)
    if entry.get("fuzz_impl"):
        yield replace(common, obstacle="cases that a fuzz_impl script generates are not supported")
        return
    common = replace(
        common,
        attributes=_attributes(entry),
        expected_by=_function(entry, folder),
        threshold=_threshold(entry),
    )
    inputs, outputs = entry.records("input_desc"), entry.records("output_desc")
    if not outputs:
        entry.refuse("output_desc", "a list of at least one output")
    tensors = [*inputs, *outputs]
    axes: list[list[tuple[Any, ...]]] = [
        _zipped(tensors, "formats", [_words(t, "format", ["ND"]) for t in tensors]),
        _zipped(tensors, "shapes", [_shapes(t, is_input=k < len(inputs)) for k, t in enumerate(tensors)]),
        _zipped(tensors, "types", [_types(t) for t in tensors]),
        _zipped(tensors, "ranges and distributions", [_draws(t) for t in tensors]),
    ]
    values = [_value(tensor, folder) for tensor in tensors]
    for number, (formats, shapes, types, draws) in enumerate(itertools.product(*axes), 1):
        described = [
            Description(
                t.text("name", ""),
                format,
                word,
                None if format in _ABSENT else _TYPES.get(word),
                shape,
                law,
                span,
                value,
            )
            for t, format, shape, word, (law, span), value in zip(
                tensors, formats, shapes, types, draws, values
            )
        ]
        for tensor, description in zip(inputs, described):
            if problem := description.problem_with_value():
                tensor.fail(problem)
        obstacles = [f"the format {f} is not supported" for f in formats if f not in _DENSE_FORMATS]
        obstacles += [f"the type {word} is not supported" for word in types if word in _COMPLEX]
        yield replace(
            common,
            name=f"{name}_{number:03d}" if math.prod(map(len, axes)) > 1 else name,
            inputs=described[: len(inputs)],
            outputs=described[len(inputs) :],
            obstacle=next(iter(obstacles), None),
        )


def _zipped(tensors: Sequence[Record], what: str, lists: Sequence[Sequence[T]]) -> list[tuple[T, ...]]:
    """The k-th choices of all tensors go together. A single choice serves throughout."""
    count = max(map(len, lists))
    for tensor, choices in zip(tensors, lists):
        if len(choices) not in (1, count):
            tensor.fail(f"this tensor lists {len(choices)} {what}, and another of the case lists {count}")
    return [tuple(choices[k % len(choices)] for choices in lists) for k in range(count)]


def _words(record: Record, field: str, default: list[str] | None = None) -> list[str]:
    given = default if default and record.get(field) in (None, "", []) else record.need(field)
    words = given if isinstance(given, list) else [given]
    if not words or not all(isinstance(word, str) and word.isprintable() for word in words):
        record.refuse(field, "a word or a list of words")
    return [word.strip().upper() if field == "format" else word.strip() for word in words]


def _types(record: Record) -> list[str]:
    words = [word if word in _ABSENT else word.lower().removeprefix("dt_") for word in _words(record, "type")]
    for word in words:
        if word not in (*_TYPES, *_ABSENT, *_COMPLEX):
            record.fail(f"{word!r} is not a type", suggestion(word, _TYPES))
    return words


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2.0**1023


def _lists(record: Record, field: str) -> list[list[Any]]:
    """`[1, 2]` is one list, and `[[1, 2], [3]]` two."""
    if not isinstance(given := record.need(field), list):
        record.refuse(field, "a list, or a list of lists")
    return given if given and all(isinstance(item, list) for item in given) else [given]


def _shapes(record: Record, is_input: bool) -> list[tuple[int, ...]]:
    """A dynamic shape is tested at its `typical_shape`. An output without one keeps its -1, or its -2."""

    def read(field: str, least: int) -> list[tuple[int, ...]]:
        shapes = _lists(record, field)
        if not all(len(s) <= MAX_RANK and all(type(n) is int and n >= least for n in s) for s in shapes):
            record.refuse(field, f"at most {MAX_RANK} whole numbers from {least} up, or a list of such lists")
        return list(map(tuple, shapes))

    shapes = read("shape", -2)
    dynamic = [shape for shape in shapes if min(shape, default=0) < 0]
    if not dynamic or (not is_input and record.get("typical_shape") is None):
        return shapes
    typical = read("typical_shape", 0)
    if len(shapes) == 1:
        shapes = dynamic = shapes * len(typical)
    if len(typical) not in (len(shapes), len(dynamic)):
        record.fail(f"there are {len(dynamic)} dynamic shapes, and {len(typical)} typical ones")
    pending = iter(typical)
    chosen = [next(pending) if len(typical) == len(shapes) or s in dynamic else s for s in shapes]
    for shape, actual in zip(shapes, chosen):
        if not Description.fits(shape, actual):
            record.fail(f"the typical shape {list(actual)} is not of the shape {list(shape)}")
    return chosen


def _draws(record: Record) -> list[tuple[str, tuple[float, float]]]:
    if record.get("value") not in (None, ""):
        return [("uniform", (0.1, 1.0))]
    names = [name.lower() for name in _words(record, "data_distribute", ["uniform"])]
    for name in names:
        if name not in DISTRIBUTIONS:
            record.fail(f"{name!r} is not a distribution", suggestion(name, DISTRIBUTIONS))
    ranges = _lists(record, "value_range") if record.get("value_range") else [[0.1, 1.0]]
    if not all(len(r) == 2 and all(map(_is_number, r)) and r[0] <= r[1] for r in ranges):
        record.refuse("value_range", "[least, greatest], or a list of such pairs")
    return [(name, (float(low), float(high))) for name in names for low, high in ranges]


def _path(folder: Path, text: str) -> Path:
    return folder / text.strip().replace("\\", "/")


def _value(record: Record, folder: Path) -> Any:
    value = record.get("value")
    return value if not isinstance(value, str) else _path(folder, record.text("value")) if value else None


def _function(entry: Record, folder: Path) -> tuple[Path, str] | None:
    text = entry.text("calc_expect_func_file", "")
    file, _, function = (f"{text}:" if text.endswith(".py") else text).rpartition(":")
    if text and not file.strip().endswith(".py"):
        entry.refuse("calc_expect_func_file", "FILE.py:FUNCTION")
    return (_path(folder, file), function.strip()) if text else None


def _threshold(entry: Record) -> tuple[float, float]:
    if (pair := entry.get("error_threshold")) in (None, "", []):
        return Case.threshold
    if not isinstance(pair, list) or len(pair) != 2 or not all(_is_number(n) and 0 <= n <= 1 for n in pair):
        entry.refuse("error_threshold", "[error, share of elements], each from 0 to 1")
    return float(pair[0]), float(pair[1])


def _attributes(entry: Record) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for attribute in entry.records("attr") if entry.get("attr") else []:
        name, kind = attribute.text("name"), attribute.text("type").lower()
        if name in found:
            attribute.fail(f"there are two attributes named {name!r}")
        # The vendor's templates have null where nothing is filled in, which leaves the default.
        if attribute.get("value", ...) is not None:
            found[name] = _attribute_value(attribute, kind, attribute.need("value"))
    return found


def _attribute_value(attribute: Record, kind: str, value: Any, lists: int = 0) -> Any:
    if kind.startswith("list_") and lists < 2:
        if not isinstance(value, list):
            attribute.refuse("value", f"of type {attribute['type']}")
        return [_attribute_value(attribute, kind.removeprefix("list_"), item, lists + 1) for item in value]
    if kind not in _ATTRIBUTE_KINDS:
        attribute.fail(
            f"{attribute['type']!r} is not a type of attribute", suggestion(kind, _ATTRIBUTE_KINDS)
        )
    if type(value) not in _ATTRIBUTE_KINDS[kind] or (type(value) is int and not _is_number(value)):
        attribute.refuse("value", f"of type {attribute['type']}")
    if kind == "data_type":
        word = value.lower().removeprefix("dt_")
        return (
            _TYPES[word]
            if word in _TYPES
            else attribute.refuse("value", "an element type", suggestion(word, _TYPES))
        )
    return float(value) if kind == "float" else value
