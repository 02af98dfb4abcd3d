"""The tests that a project holds: unit tests on the checker, and a case file."""

from __future__ import annotations

from collections.abc import Mapping

from opc.passes.reference import run_reference
from opc.shapes.dtypes import Array
from opc.targets.ascendc.project import render
from opc.targets.ascendc.socs import registered_forms, socs_in
from opc.targets.ascendc.steps import Steps
from opc.targets.operators.cases import case_files
from opc.targets.operators.samples import refused_shape, samples

_MAX_SAMPLE_BYTES = 1 << 23


def files(steps: Steps) -> dict[str, bytes]:
    """They are those of the whole model, also where that is several operators."""
    operator, socs = steps.operator, socs_in(steps.target.soc)

    def expected(form: int, inputs: Mapping[str, Array], sizes: Mapping[str, int]) -> list[Array]:
        return list(run_reference(steps.variants[form].whole, inputs))

    calls, gaps = samples(operator, expected, _MAX_SAMPLE_BYTES)
    forms = range(len(operator.forms))
    tests = render(
        "testcases/unit_tests.py",
        op=operator,
        samples=calls,
        gaps=gaps,
        socs=[[soc.name for soc in socs if form in registered_forms(operator, soc, socs)] for form in forms],
        input_count=len(operator.inputs),
        refused=operator.inputs and refused_shape(operator.inputs[-1]),
    )
    return {f"testcases/ut/test_{operator.snake}.py": tests, **case_files(operator, calls, "ai_core")}
