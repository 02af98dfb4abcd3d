"""Running a case, judging its results, and the report of a run."""

from __future__ import annotations

import contextlib
import inspect
import json
import runpy
import sys
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from opc.errors import Location, OpcError, ParseError, UnsupportedError, VerifyError
from opc.shapes.dtypes import Array
from opc.shapes.types import TensorType
from opc.targets.operators import operator_names
from opc.tools.cases.data import Description
from opc.tools.cases.parse import Case
from opc.tools.cases.subjects import Subjects, Trial
from opc.version import __version__

REPORT_VERSION = 1
T = TypeVar("T")


@dataclass(frozen=True)
class Outcome:
    """`status` is `success`; `failed` if the operator refused the call or gave other results; or `error` if
    the case could not be tried, which is never what a case expects."""

    case: Case
    status: str
    message: str
    target: str | None = None
    tolerated: int = 0
    """The wrong elements of a success, which its `error_threshold` allows."""

    @property
    def verdict(self) -> str:
        return (
            "error" if self.status == "error" else "passed" if self.status == self.case.expect else "failed"
        )


def run_case(case: Case, subjects: Subjects) -> Outcome:
    if case.obstacle:
        return Outcome(case, "error", case.obstacle)
    trial = None
    try:
        generator = np.random.default_rng(zlib.crc32(case.name.encode()))
        inputs = [described.elements(generator) for described in case.inputs]
        trial = _not_the_operators_fault(lambda: subjects.named(case.op))(case, inputs)
        message, tolerated = _judge(case, trial, inputs, trial.run())
        return Outcome(case, "success", message, trial.target, tolerated)
    except OpcError as error:
        first = error.diagnostics[0]
        status = "failed" if isinstance(error, VerifyError) and first.code != "memory" else "error"
        place = first.location.file if isinstance(error, ParseError) and first.location else first.op
        message = ": ".join(filter(None, (place, first.message))) + f" ({first.hint})" * bool(first.hint)
        return Outcome(case, status, message, trial.target if trial else None)
    except MemoryError:
        return Outcome(case, "error", "there is not enough memory")


def _not_the_operators_fault(step: Callable[[], T]) -> T:
    """An invalid model, or a reference that refuses, must not pass for the failure that a case expects."""
    try:
        return step()
    except VerifyError as error:
        raise UnsupportedError(error.diagnostics) from None


def _judge(
    case: Case, trial: Trial, inputs: Sequence[Array | None], results: Sequence[Array]
) -> tuple[str, int]:
    """What the results were held to, and how many elements are wrong. It raises if they fall short."""
    outputs = [described for described in case.outputs if described.dtype]
    if len(results) != len(outputs):
        raise VerifyError(f"there are {len(results)} outputs, and the case lists {len(outputs)}")
    for number, (described, result) in enumerate(zip(outputs, results)):
        if described.dtype != result.dtype or not described.fits(described.shape, result.shape):
            listed = f"{described.dtype}[{','.join(map(str, described.shape))}]"
            raise VerifyError(f"output {number} is {TensorType.of(result)}, and the case lists {listed}")
    expected: Sequence[Array]
    if case.expected_by:
        expected, oracle = _call_users_function(case, *case.expected_by, inputs), case.expected_by[0].name
    elif trial.reference:
        expected, oracle = _not_the_operators_fault(trial.reference), "the NumPy reference"
    else:
        return "types and shapes match; no calc_expect_func_file gives values", 0
    differing = 0
    for number, (result, wanted) in enumerate(zip(results, expected)):
        if result.size != wanted.size:
            raise VerifyError(f"output {number} has {result.size} elements, and {oracle} gives {wanted.size}")
        wanted = wanted.reshape(result.shape)
        wrong = _differs(result, wanted, case.threshold[0])
        differing += int(wrong.sum())
        if wrong.sum() > case.threshold[1] * wrong.size:
            first = np.unravel_index(np.argmax(wrong), wrong.shape)
            message = f"output {number} differs from {oracle} in {wrong.sum()} of {wrong.size} elements"
            raise VerifyError(
                f"{message}; at {list(map(int, first))} it is {result[first]}, not {wanted[first]}"
            )
    if not (count := sum(result.size for result in results)):
        return "types and shapes match; the results have no elements", 0
    remark = f", but for {differing} elements that error_threshold allows to be wrong, of {count}"
    return f"matches {oracle}{remark * bool(differing)}", differing


def _differs(result: Array, wanted: Array, error: float) -> Array:
    """As for the vendor, an element is wrong if both its absolute and its relative error are too large."""
    a, b = result.astype(np.float64), wanted.astype(np.float64)
    with np.errstate(all="ignore"):
        is_near = np.abs(a - b) <= error * np.maximum(np.maximum(np.abs(a), np.abs(b)), 1)
        # Large integers can differ although their doubles do not.
        is_equal = result == wanted if result.dtype == wanted.dtype else a == b
        is_right = is_equal | (np.isnan(a) & np.isnan(b)) | (is_near & np.isfinite(a - b) & (error > 0))
    return np.asarray(~is_right)


def _call_users_function(case: Case, path: Path, name: str, inputs: Sequence[Array | None]) -> list[Array]:
    """Tensors go to it as the vendor's dicts, by name; unnamed inputs go by position."""

    def fail(problem: str) -> ParseError:
        return ParseError(problem, code="case", location=Location(str(path)))

    def as_dict(described: Description, **value: Array) -> dict[str, Any]:
        return {"dtype": described.word, "shape": list(described.shape), "format": described.format, **value}

    given = [(d.name, as_dict(d, value=x.copy())) for d, x in zip(case.inputs, inputs) if x is not None]
    keywords = {**{d.name: as_dict(d) for d in case.outputs if d.name}, **{n: d for n, d in given if n}}
    keywords |= {n: getattr(value, "value", value) for n, value in case.attributes.items()}
    names = [name] if name else [case.op, operator_names(case.op)[1], "calc_expect_func"]
    if not path.is_file():
        raise fail("there is no such file")
    sys.path.insert(0, str(path.parent))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            defined = runpy.run_path(str(path))
            if not (function := next((defined[n] for n in names if callable(defined.get(n))), None)):
                raise fail(f"it has no function {names[0]}")
            returned = function(*(d for n, d in given if not n), **_accepted(function, keywords))
        arrays = [np.asarray(r) for r in (returned if isinstance(returned, list | tuple) else [returned])]
    except ParseError:
        raise
    except (Exception, SystemExit) as error:
        raise fail(f"{names[0]} raised {type(error).__name__}: {error}") from None
    finally:
        with contextlib.suppress(ValueError):
            sys.path.remove(str(path.parent))
    count = sum(described.dtype is not None for described in case.outputs)
    if len(arrays) != count or not all(np.can_cast(a.dtype, np.float64, "same_kind") for a in arrays):
        raise fail(f"{names[0]} must return {count} arrays of numbers")
    return arrays


def _accepted(function: Callable[..., Any], keywords: dict[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return {name: value for name, value in keywords.items() if takes_all or name in parameters}


def totals(outcomes: Sequence[Outcome]) -> dict[str, int]:
    verdicts = [outcome.verdict for outcome in outcomes]
    return {
        "test case count": len(verdicts),
        "success count": verdicts.count("passed"),
        "failed count": verdicts.count("failed"),
        "error count": verdicts.count("error"),
    }


def report(outcomes: Sequence[Outcome]) -> bytes:
    """`st_report.json`, with the vendor's names for the fields that its report has too."""

    def tensors(descriptions: Sequence[Description]) -> list[dict[str, Any]]:
        return [{"name": d.name, "format": d.format, "type": d.word, "shape": d.shape} for d in descriptions]

    entries = [
        {
            "case_name": outcome.case.name,
            "op": outcome.case.op,
            "target": outcome.target,
            "status": outcome.status,
            "expect": outcome.case.expect,
            "message": outcome.message,
            "tolerated_elements": outcome.tolerated,
            "input_desc": tensors(outcome.case.inputs),
            "output_desc": tensors(outcome.case.outputs),
        }
        for outcome in outcomes
    ]
    header = {"format": "opc-st-report", "format_version": REPORT_VERSION, "opc_version": __version__}
    return (
        json.dumps({**header, "summary": totals(outcomes), "report_list": entries}, indent=2) + "\n"
    ).encode()
